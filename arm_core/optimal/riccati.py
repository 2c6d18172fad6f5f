"""The Riccati sweep, and with it a linear-quadratic problem's extremals for many right sides."""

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
    column of `gradients`. The last of those carry the defects, and the very last `final`.

    Args:
        jacobian: F, (L, 2n, 3n).
        hessian: H, (L, 3n, 3n).
        defects: d, (L, 2n), or (L, 2n, j) for the last j columns.
        gradients: g, (L, 3n, k). It is overwritten, since it may be the largest array of a fit.
        final: (2n,), the last costate from which its columns count.
    """
    length, states, width = jacobian.shape
    # Any final curvature spans the same family. A stiff one keeps conjugate points away.
    stiff = np.diag(np.abs(np.einsum("kii->ki", hessian)).sum(axis=0)[:states])
    curvatures, gains, totals = sweep(jacobian, hessian, stiff)
    control = jacobian[:, :, states:]
    closed = jacobian[:, :, :states] - control @ gains
    defects = defects.reshape(length, states, -1)
    carried, columns = slice(-defects.shape[2], None), 2 * states + gradients.shape[2]
    gradients[:, :, carried] += jacobian.swapaxes(1, 2) @ curvatures[1:] @ defects
    # Along the closed loop, [x, u] = [I, −K]·x + [0, I]·feedforward.
    feedback = np.concatenate([np.broadcast_to(np.eye(states), closed.shape), -gains], axis=1)
    slopes = np.zeros((length + 1, states, columns))
    slopes[-1, :, states : 2 * states] = np.eye(states)
    slopes[-1, :, -1] = final
    np.matmul(feedback.swapaxes(1, 2), gradients, out=slopes[:-1, :, 2 * states :])
    propagate(closed.swapaxes(1, 2)[::-1], slopes[::-1])
    pulls = control.swapaxes(1, 2) @ slopes[1:]
    pulls[:, :, 2 * states :] += gradients[:, states:]

    rows = np.empty((length + 1, width, columns))
    x, u = rows[:, :states], rows[:-1, states:]
    np.matmul(-np.linalg.inv(totals[:, states:, states:]), pulls, out=u)
    np.matmul(control, u, out=x[1:])
    x[0], rows[-1, states:] = np.eye(states, columns), 0.0
    x[1:, :, carried] += defects
    propagate(closed, x)
    u -= np.matmul(gains, x[:-1], out=pulls)
    return Extremals(rows, curvatures[1:], slopes[1:])


def backward_step(jacobian: Array, hessian: Array, later: Array) -> tuple[Array, Array, Array]:
    """One step of the Riccati recursion. Leading axes broadcast.

    Args:
        jacobian: F = [A, B], (..., s, s + m).
        hessian: H, (..., s + m, s + m), of the step's cost in [x, u].
        later: P after the step, (..., s, s).

    Returns:
        P before the step; the gain K (..., m, s) of u = −K·x; and H + FᵀPF, whose last m rows and
        columns are the curvature in u.
    """
    states = later.shape[-1]
    # For one small matrix, these calls take a half and a fifth of the time of the general ones.
    product = np.ndarray.dot if hessian.ndim == jacobian.ndim == later.ndim == 2 else np.matmul
    total = hessian + product(jacobian.swapaxes(-1, -2), product(later, jacobian))
    inner, cross = total[..., states:, states:], total[..., states:, :states]
    gain = dgesv(inner, cross)[2] if total.ndim == 2 else np.linalg.solve(inner, cross)
    return total[..., :states, :states] - product(total[..., :states, states:], gain), gain, total


def sweep(jacobian: Array, hessian: Array, final: Array) -> tuple[Array, Array, Array]:
    """`backward_step` over L steps from P = `final`. P has L + 1 rows, the other two L."""
    length, states, width = jacobian.shape
    curvatures = np.empty((length + 1, states, states))
    gains, totals = np.empty((length, width - states, states)), np.empty_like(hessian)
    curvatures[-1] = later = final
    for k in reversed(range(length)):
        later, gains[k], totals[k] = backward_step(jacobian[k], hessian[k], later)
        curvatures[k] = later
    return curvatures, gains, totals


def propagate(transitions: Array, values: Array) -> None:
    """values[k + 1] += transitions[k] @ values[k], for each k in turn."""
    for transition, now, following in zip(transitions, values[:-1], values[1:], strict=True):
        following += transition.dot(now)
