"""The paper's second algorithm: primal-dual distributed least squares."""

import numpy as np

from arm_core.arrays import Array
from ioc_agents.protocols.linear import LinearProtocol

GAIN = 1000.0  # c, for segments whose R has a norm of 1


class LeastSquares(LinearProtocol):
    """Minimises Σ ‖A_i·x − b_i‖², with a multiplier z_i that enforces agreement.

    With primes for the next round, sums over the agent's d neighbours, and κ = 1/d:

        x_i' = x_i − κ·c·A_iᵀ(A_i·x_i' − b_i) − κ·Σ(x_i' − x_j) − κ·Σ(z_i' − z_j)
        z_i' = z_i + κ·Σ(x_i' − x_j)

    The step is implicit in the agent's own values, so the gain c sets only the speed.
    """

    layers = 2

    def prepare(self, matrix: Array, right_side: Array) -> None:
        self._curvatures, self._axes = np.linalg.eigh(GAIN * matrix.T @ matrix)
        self._matrix, self._right_side = matrix, right_side

    def update(self, state: Array, neighbours: list[Array]) -> Array:
        solution, multiplier = state
        degree = max(len(neighbours), 1)
        # Solved for the change in x, which keeps round-off in proportion to that change.
        gap, multiplier_gap = sum((state - other for other in neighbours), 0 * state) / degree
        gradient = GAIN * self._matrix.T @ (self._matrix @ solution - self._right_side)
        force = gradient / degree + 2 * gap + multiplier_gap
        stiffness = 3 + self._curvatures[:, None] / degree
        change = -self._axes @ (self._axes.T @ force / stiffness)
        return np.array([solution + change, multiplier + gap + change])
