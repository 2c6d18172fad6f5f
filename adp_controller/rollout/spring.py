"""The law that the far terms start from: a spring and a damper on an arm whose drift is cancelled.

Both are symmetric and positive definite, so they suit any inertia. The optimal gain is neither,
and throws an arm about where its inertia differs much from that on the reference.
"""

from typing import NamedTuple

import numpy as np

from adp_controller.rollout.riccati import transposed
from adp_controller.rollout.schedule import Schedule
from arm_core.arrays import Array

# The damper is not fitted to the tick as the optimal gain is, so it is softened by these
# seconds more. They are the same in a rehearsal, so that the trained terms carry over.
SPARE_LAG = 0.006


class Spring(NamedTuple):
    """Constant matrices.

    Attributes:
        gain: S, (n, 2n).
        damping: The C that softens it where the arm is light, (n, n).
    """

    gain: Array
    damping: Array

    @classmethod
    def of(cls, schedule: Schedule, lag: float) -> "Spring":
        """LQR's formulas for one mass, in matrices. Cancelling the drift counts as a cost of e."""
        n = schedule.mobility.shape[-1]
        cost, slope = schedule.cost, schedule.slope
        effort = cost[:, 2 * n :, 2 * n :]
        state = (cost[:, : 2 * n, : 2 * n] + transposed(slope) @ effort @ slope).mean(axis=0)
        mass, price = np.linalg.inv(schedule.mobility).mean(axis=0), effort.mean(axis=0)
        ease = np.linalg.inv(price)
        stiffness = _geometric_mean(ease, state[:n, :n])
        inertial = _geometric_mean(mass, 2 * stiffness)
        damper = _geometric_mean(ease, state[n:, n:] + inertial @ price @ inertial)
        return cls(np.hstack([stiffness, damper]), (lag + SPARE_LAG) * damper)


def _geometric_mean(first: Array, second: Array) -> Array:
    """The symmetric, positive X with X·first⁻¹·X = second."""
    factor = np.linalg.cholesky(first)
    squares, axes = np.linalg.eigh(np.linalg.solve(factor, np.linalg.solve(factor, second).T))
    mean: Array = factor @ (axes * np.sqrt(squares.clip(0))) @ (factor @ axes).T
    return mean
