"""The optimality conditions of a linear-quadratic problem, solved for many right-hand sides."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgesv

from arm_core.arrays import Array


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


def extremals(
    jacobian: Array, hessian: Array, defects: Array, gradients: Array, final: Array
) -> Extremals:
    """All stationary points of Σ ½·zᵀHz + gᵀz subject to x' = F·z + d, whatever the two ends.

    The family's columns are: 2n for the first state, 2n for the last costate, and one for each
    column of `gradients`. The last of those also carries the defects d and `final`.

    Args:
        jacobian: F, (L, 2n, 3n).
        hessian: H, (L, 3n, 3n).
        defects: d, (L, 2n).
        gradients: g, (L, 3n, k).
        final: (2n,), the last costate from which its columns count.
    """
    length, states, width = jacobian.shape
    curvatures, gains, control_curvatures = _riccati(jacobian, hessian)
    control = jacobian[:, :, states:]
    closed = jacobian[:, :, :states] - control @ gains
    pushed = gradients.copy()
    pushed[:, :, -1] += (defects[:, None] @ curvatures[1:] @ jacobian)[:, 0]

    slopes = np.zeros((length + 1, states, 2 * states + gradients.shape[2]))
    slopes[-1, :, states : 2 * states] = np.eye(states)
    slopes[-1, :, -1] = final
    slopes[:-1, :, 2 * states :] = pushed[:, :states] - gains.swapaxes(1, 2) @ pushed[:, states:]
    _propagate(closed.swapaxes(1, 2)[::-1], slopes[::-1])
    pulls = control.swapaxes(1, 2) @ slopes[1:]
    pulls[:, :, 2 * states :] += pushed[:, states:]

    rows = np.zeros((length + 1, width, slopes.shape[2]))
    x, u = rows[:, :states], rows[:-1, states:]
    np.matmul(-np.linalg.inv(control_curvatures), pulls, out=u)
    np.matmul(control, u, out=x[1:])
    x[0, :, :states] = np.eye(states)
    x[1:, :, -1] += defects
    _propagate(closed, x)
    u -= gains @ x[:-1]
    return Extremals(rows, curvatures[1:], slopes[1:])


def _riccati(jacobian: Array, hessian: Array) -> tuple[Array, Array, Array]:
    """The cost-to-go's curvatures P, the feedback gains, and the curvatures in u."""
    length, states, width = jacobian.shape
    curvatures = np.empty((length + 1, states, states))
    gains, totals = np.empty((length, width - states, states)), hessian.copy()
    # Any final curvature spans the same family. A stiff one keeps conjugate points away.
    curvatures[-1] = later = np.diag(np.abs(np.einsum("kii->ki", hessian)).sum(axis=0)[:states])
    for k in reversed(range(length)):
        step, total = jacobian[k], totals[k]
        total += step.T.dot(later.dot(step))
        gains[k] = gain = dgesv(total[states:, states:], total[states:, :states])[2]
        curvatures[k] = later = total[:states, :states] - total[:states, states:].dot(gain)
    return curvatures, gains, totals[:, states:, states:]


def _propagate(transitions: Array, values: Array) -> None:
    """values[k + 1] += transitions[k] @ values[k], for each k in turn."""
    for transition, now, following in zip(transitions, values[:-1], values[1:], strict=True):
        following += transition.dot(now)
