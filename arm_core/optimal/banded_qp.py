"""Quadratic programs over a spline's coefficients, in time linear in their number.

A B-spline's value depends on six successive coefficients, so every residual and constraint does,
and every matrix is banded. Coefficients are (K, n), flattened row by row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.sparse import csr_array

from arm_core.arrays import Array
from arm_core.model.primitive import DEGREE

SUPPORT = DEGREE + 1


@dataclass(frozen=True, eq=False)
class Rows:
    """m linear functions of a change in the coefficients.

    Attributes:
        first: (m,) the first of the six coefficients that each depends on.
        slopes: (m, 6, n).
        values: (m,) before the change.
        size: K.
    """

    first: Any
    slopes: Array
    values: Array
    size: int

    @classmethod
    def of(cls, matrix: Array, factors: Array, values: Array) -> "Rows":
        """A row for each entry of factors·(matrix @ coefficients), of shapes (n,) and (M, K)."""
        first, window = windows(matrix)
        slopes = window[:, None, :, None] * np.diag(factors)[:, None]
        n, size = len(factors), matrix.shape[1]
        return cls(first.repeat(n), slopes.reshape(-1, SUPPORT, n), values.ravel(), size)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """All of them."""
        columns = zip(*((p.first, p.slopes, p.values) for p in parts), strict=True)
        first, slopes, values = map(np.concatenate, columns)
        return cls(first, slopes, values, parts[0].size)

    def __getitem__(self, chosen: Any) -> "Rows":
        return Rows(self.first[chosen], self.slopes[chosen], self.values[chosen], self.size)

    def __neg__(self) -> "Rows":
        return Rows(self.first, -self.slopes, -self.values, self.size)

    def __add__(self, shift: Array | float) -> "Rows":
        return Rows(self.first, self.slopes, self.values + shift, self.size)

    def holding(self, count: int) -> "Rows":
        """The same, with the first and the last `count` coefficients out of play."""
        index = self.first[:, None] + np.arange(SUPPORT)
        free = (index >= count) & (index < self.size - count)
        return Rows(self.first, self.slopes * free[:, :, None], self.values, self.size)

    @cached_property
    def matrix(self) -> csr_array:
        """The slopes, (m, K·n)."""
        count, _, n = self.slopes.shape
        columns = (n * self.first[:, None] + np.arange(SUPPORT * n)).ravel()
        starts = SUPPORT * n * np.arange(count + 1)
        return csr_array((self.slopes.ravel(), columns, starts), (count, self.size * n))

    @cached_property
    def _spans(self) -> list[tuple[int, Any, Array]]:
        flat = self.slopes.reshape(len(self.first), SUPPORT * self.slopes.shape[2])
        members = ((span, np.flatnonzero(self.first == span)) for span in np.unique(self.first))
        return [(span, rows, flat[rows]) for span, rows in members]

    def gram(self, weights: Array) -> Array:
        """Aᵀ·diag(weights)·A as a band, (K·n, 6n): entry [i, d] is the matrix's [i + d, i]."""
        n = self.slopes.shape[2]
        width = SUPPORT * n
        # Twice as wide, so that what a block has above its diagonal lands in the spare half.
        band = np.zeros((self.size * n, 2 * width))
        row, item = band.strides
        blocks = as_strided(band, (self.size - DEGREE, width, width), (n * row, row - item, item))
        for span, rows, slopes in self._spans:
            blocks[span] += (slopes.T * weights[rows]) @ slopes
        return band[:, :width]


def windows(matrix: Array) -> tuple[Any, Array]:
    """Of a matrix (M, K) with at most six successive entries in each row: where, and those six."""
    first = np.minimum((matrix != 0).argmax(axis=1), matrix.shape[1] - SUPPORT)
    return first, np.take_along_axis(matrix, first[:, None] + np.arange(SUPPORT), axis=1)


def solve(residuals: Rows, constraints: Rows, penalty: float) -> tuple[Array, Array]:
    """Minimise ½·Σ residual² + penalty·Σ max(0, −constraint), by Mehrotra's interior-point method.

    The penalty is exact: where the constraints can be kept at a price below it, they are.

    Returns:
        The change in the coefficients, (K, n), and each constraint's multiplier.
    """
    a, r = constraints.matrix, residuals.matrix
    a_t, r_t = a.T, r.T
    hessian = residuals.gram(np.ones(len(residuals.values))).copy()
    hessian[:, 0] += 1e-8  # what the cost leaves free stays where it is
    change, count = np.zeros(a.shape[1]), max(a.shape[0], 1)
    # Row 0 is each constraint's slack and its multiplier; row 1, its violation and that one's.
    violation = np.maximum(-constraints.values, 0) + 1e-3
    x = np.array([constraints.values + violation, violation])
    price = np.minimum(1e-3 * penalty / x[0], penalty / 2)
    y = np.array([price, penalty - price])
    for iteration in range(50):
        gap = float(np.vdot(x, y)) / (2 * count)
        slope = r_t @ (residuals.values + r @ change) - a_t @ y[0]
        if iteration and gap < 1e-9:
            break
        stiffness = 1 / (x / y).sum(axis=0)
        factor, failed = dpbtrf((hessian + constraints.gram(stiffness)).T, lower=1)
        if failed:
            break
        wanted, length = -x * y, 1.0
        for corrector in (False, True):
            pull = stiffness * (wanted[0] / y[0] - wanted[1] / y[1])
            step = dpbtrs(factor, a_t @ pull - slope, lower=1)[0]
            dy = (pull - stiffness * (a @ step)) * [[1.0], [-1.0]]
            dx = (wanted - x * dy) / y
            length = 1 / max(np.max(-dx / x, initial=0), np.max(-dy / y, initial=0), 0.995)
            if not corrector and gap:
                reached = np.vdot(x + length * dx, y + length * dy) / (2 * count)
                wanted = wanted + gap * min(reached / gap, 1) ** 3 - length * dx * dy
        length *= 0.995
        change, x, y = change + length * step, x + length * dx, y + length * dy
    return change.reshape(constraints.size, -1), y[0]
