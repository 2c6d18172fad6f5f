"""A first guess at a goal that is to be learned."""

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.optimal.steps import Steps
from ioc_agents.constraint import eliminate_costates, triangular_factor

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
