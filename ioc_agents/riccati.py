"""The optimality conditions of a linear-quadratic problem, solved for many right-hand sides."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv

from arm_model.arrays import Array


@dataclass(frozen=True, eq=False)
class Extremals:
    """A linear family of extremals, with one column for each of m coefficients.

    Attributes:
        rows: (L + 1, 3n, m), the changes in [x, u]. The last row's u is zero.
        curvatures: (L, 2n, 2n) and
        slopes: (L, 2n, m) give the costate at the end of each step, as P·x + p.
    """

    rows: Array
    curvatures: Array
    slopes: Array

    def costates(self, coefficients: Array) -> Array:
        """(L, 2n), for one member of the family."""
        states = self.rows[1:, : self.slopes.shape[1]] @ coefficients
        return (self.curvatures @ states[:, :, None])[..., 0] + self.slopes @ coefficients


def extremals(jacobian: Array, hessian: Array, defects: Array, gradients: Array) -> Extremals:
    """All stationary points of Σ ½·zᵀHz + gᵀz subject to x' = F·z + d, whatever the two ends.

    The family's columns are: 2n for the first state, 2n for the last costate, and one for each
    column of `gradients`. The last of those also carries the defects d.

    Args:
        jacobian: F, (L, 2n, 3n).
        hessian: H, (L, 3n, 3n).
        defects: d, (L, 2n).
        gradients: g, (L, 3n, k).
    """
    length, states, width = jacobian.shape
    count = 2 * states + gradients.shape[2]
    terms = np.concatenate([hessian, np.zeros((length, width, 2 * states)), gradients], axis=2)
    motion = np.concatenate([jacobian, np.zeros((length, states, count))], axis=2)
    motion[:, :, -1] = defects

    # Any final curvature spans the same family. A stiff one keeps conjugate points away.
    values = np.zeros((length + 1, states, width + count))
    values[-1, :, :states] = np.diag(np.abs(np.einsum("kii->ki", hessian)).sum(axis=0)[:states])
    values[-1, :, width + states : width + 2 * states] = np.eye(states)
    gains = np.empty((length, width - states, width + count))
    curvatures, slopes = values[:, :, :states], values[:, :, width:]
    for k in reversed(range(length)):
        pulled = curvatures[k + 1] @ motion[k]
        pulled[:, width:] += slopes[k + 1]
        total = jacobian[k].T @ pulled
        total += terms[k]
        gains[k] = gain = dgesv(total[states:, states:width], total[states:])[2]
        np.subtract(total[:states], total[:states, states:width] @ gain, out=values[k])

    closed = motion - jacobian[:, :, states:] @ gains
    rows = np.zeros((length + 1, width, count))
    x = rows[:, :states]
    x[0], x[1:] = np.eye(states, count), closed[:, :, width:]
    for transition, now, following in zip(closed[:, :, :states], x[:-1], x[1:], strict=True):
        following += transition @ now
    rows[:-1, states:] = -gains[:, :, width:] - gains[:, :, :states] @ x[:-1]
    return Extremals(rows, curvatures[1:], slopes[1:])
