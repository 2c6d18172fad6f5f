"""The linear system of one Newton step, factorised as a band."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.lapack import dgbtrf, dgbtrs

from arm_model.arrays import Array


class NewtonSystem:
    """min Σ ½dᵀHd + gᵀd subject to dx_k = [A, B]_{k−1}·d_{k−1} + defect_k, for rows d = [dx, du].

    Args:
        hessian: (N + 1, 3n, 3n).
        diagonal: (N + 1, 3n), which is added to it.
        jacobian: (N, 2n, 3n), the [A, B].
    """

    def __init__(self, hessian: Array, diagonal: Array, jacobian: Array) -> None:
        count, states, size = len(hessian), *jacobian.shape[1:]
        block = states + size  # unknowns in order: λ_0, d_0, λ_1, d_1, …
        self._states, self._width = states, block - 1
        band = np.zeros((count * block, 3 * self._width + 1))
        column, item = band.strides

        def blocks(row: int, first: int, shape: tuple[int, ...]) -> Array:
            """The matrix's blocks at (row, first) and at every later step, in LAPACK's layout."""
            corner = band[first, 2 * self._width + row - first :]
            return as_strided(corner, shape, (block * column, item, column - item))

        blocks(states, states, hessian.shape)[:] = hessian
        blocks(block, states, jacobian.shape)[:] = jacobian
        blocks(states, block, (count - 1, size, states))[:] = jacobian.swapaxes(1, 2)
        columns = band.reshape(count, block, -1)
        columns[:, states:, 2 * self._width] += diagonal
        columns[:, :states, 2 * self._width + states] = -1
        columns[:, states : 2 * states, 2 * self._width - states] = -1
        self._factor, self._pivots, _ = dgbtrf(band.T, self._width, self._width, overwrite_ab=True)

    @property
    def may_be_convex(self) -> bool:
        """False if the determinant shows an odd number of directions of negative curvature."""
        swaps = np.count_nonzero(self._pivots != np.arange(len(self._pivots)))
        return bool((swaps + np.count_nonzero(self._factor[2 * self._width] < 0)) % 2 == 0)

    def solve(self, gradient: Array, defects: Array) -> tuple[Array, Array]:
        """The step d, (N + 1, 3n), and the costates λ, (N + 1, 2n)."""
        known = -np.hstack([defects, gradient])
        found, _ = dgbtrs(self._factor, self._width, self._width, known.ravel(), self._pivots)
        found = found.reshape(known.shape)
        return found[:, self._states :], found[:, : self._states]


def quadratic_form(hessian: Array, rows: Array) -> float:
    """Σ dᵀHd."""
    return float((rows[:, None] @ hessian @ rows[:, :, None]).sum())
