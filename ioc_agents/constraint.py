"""The linear constraint R·w = 0 that an optimal segment puts on the weights (Jin and Mou).

Optimality gives φ_uᵀw + Bᵀλ' = 0 and λ = φ_xᵀw + Aᵀλ' at each step. A QR sweep eliminates one
costate λ at a time, which takes time linear in the length and loses no accuracy with it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dgeqrf

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.least_squares import triangular_factor
from arm_core.model.task import Task
from arm_core.optimal.steps import Steps
from ioc_agents.segments import Segment

RANK_TOLERANCE = 1e-9


def constraint(task: Task, segment: Segment) -> Array:
    """R, (effectiveness, weights): its number of rows is its rank, the data effectiveness."""
    if segment.reference is None:
        raise InputError(
            "reference: a segment's constraint is linear in the weights only if its goal is known; "
            "give the goal, or use the `gossip` protocol"
        )
    steps = segment.horizon(task, segment.last_position).linearise(segment.completed[:-1])
    return independent_rows(eliminate_costates(steps, segment.at_limit), feature_scales(steps))


def identifiable(constraints: Sequence[Array]) -> bool:
    """Whether exact data fixes the r weights up to scale: the stacked R has rank r − 1."""
    return stacked_rank(constraints) == constraints[0].shape[1] - 1


def stacked_rank(constraints: Sequence[Array] | Array) -> int:
    """How many independent equations the segments put on the weights together."""
    stack = np.vstack(list(constraints))
    scales = np.linalg.norm(stack, axis=0)
    return len(independent_rows(stack, scales + 1e-6 * scales.max() + 1e-300))


def eliminate_costates(steps: Steps, saturated: Mask, columns: Array | None = None) -> Array:
    """The triangular (r, r) matrix R for which ‖R·w‖ is the least residual over all costates.

    Args:
        saturated: (L, n), the torques at a limit, whose stationarity does not hold.
        columns: (L, 3n, r), to stand in for the features' gradients.
    """
    length, states, width = steps.jacobian.shape
    columns = steps.gradients if columns is None else columns
    kept = states + columns.shape[2]
    # The columns are λ, λ' and w. Below a step's own rows stands what earlier steps left.
    equations = np.concatenate([steps.jacobian.swapaxes(1, 2), columns], axis=2)
    equations[:, states:][saturated] = 0.0
    equations[0, :states] = 0.0
    stack = np.zeros((width + kept + states, states + kept), order="F")
    stack[:states, :states] = -np.eye(states)
    upper, left = np.triu(np.ones((kept, kept))), np.zeros((kept, kept))
    for step in range(length):
        stack[:width, states:] = equations[step]
        stack[width : width + kept, :states] = left[:, :states]
        stack[width : width + kept, 2 * states :] = left[:, states:]
        left = dgeqrf(stack)[0][states : states + kept, states:] * upper
    # Saturated last steps leave part of λ' undetermined, and QR then files equations under it.
    costates, by_weight = left[:, :states], left[:, states:]
    costates = costates / (np.linalg.norm(costates, axis=0) + 1e-300)
    fitted = costates @ np.linalg.lstsq(costates, by_weight, rcond=1e-14)[0]
    return triangular_factor(by_weight - fitted)


def feature_scales(steps: Steps) -> Array:
    """The size of each feature's gradient, with a floor that keeps rounding errors small."""
    scales = np.sqrt(np.einsum("nzr,nzr->r", steps.gradients, steps.gradients))
    return scales + 1e-6 * (scales.max() + 1)


def independent_rows(matrix: Array, scales: Array) -> Array:
    """The same equations in as many rows as their rank, judged with columns divided by `scales`."""
    left, values, _ = np.linalg.svd(matrix / scales, full_matrices=False)
    return left[:, values > RANK_TOLERANCE].T @ matrix


_CLEARLY_BETTER = 3.0


class GoalGuess:
    """Inverse KKT on `steps`, which were made for a goal `assumed` that may be far off.

    A wrong goal adds a constant pull on q, and on u if the cost has `torque_error`. Those pulls are
    eliminated like the costates, and the one on q tells the error. If they explain little, the goal
    was right, and nothing is given up for them.

    Attributes:
        constraint: R for the weights, whatever the goal.
        weights: What the segment makes of them alone.
    """

    def __init__(self, steps: Steps, saturated: Mask, assumed: Array) -> None:
        n, quadrature = len(assumed), steps.horizon.quadrature
        self.assumed, self.energy = assumed, steps.features.sum(axis=0)
        pulls = np.tensordot(quadrature, steps.chains[:, :, np.r_[2 * n : 3 * n, :n]], 1)
        columns = np.concatenate([pulls.swapaxes(1, 2), steps.gradients], axis=2)
        by_pull, by_weight = np.hsplit(eliminate_costates(steps, saturated, columns), [2 * n])
        self._pull = np.linalg.lstsq(by_pull, by_weight, rcond=None)[0][n:]
        hessians = [steps.hessian(unit).mean(axis=0) for unit in np.eye(len(self.energy))]
        self._stiffness = np.stack(hessians, axis=2)[:n, :n] / quadrature.sum()

        matrices = by_weight[2 * n :], triangular_factor(by_weight)
        (free, with_pulls), (fixed, without) = map(self._best, matrices)
        self.far_off = without > _CLEARLY_BETTER * with_pulls
        self.constraint, self.weights = (
            (matrices[0], free) if self.far_off else (matrices[1], fixed)
        )

    def goal(self, weights: Array) -> Array:
        """The goal that suits these weights."""
        shift = np.linalg.lstsq(self._stiffness @ weights, self._pull @ weights, rcond=1e-6)[0]
        return self.assumed + self.far_off * np.clip(shift, -2 * np.pi, 2 * np.pi)

    def _best(self, matrix: Array) -> tuple[Array, float]:
        from scipy.optimize import nnls

        system = np.vstack([matrix, self.energy])
        weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * len(system))[0]
        return weights, float(np.linalg.norm(matrix @ weights) / (self.energy @ weights))
