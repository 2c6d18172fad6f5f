"""The trained terms for small errors. None is linear in e, so the local gain stays exact."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.linalg.blas import ssyrk

from arm_core.arrays import Array

MOST_WEIGHTS = 700  # for each joint
RIDGE = 1e-5
BLOCK = 128  # rows whose monomials fit in the processor's cache


class _Basis(NamedTuple):
    """The factors of each monomial, (3, monomials); and the monomial and mode of each weight."""

    factors: NDArray[np.intp]
    monomial: NDArray[np.intp]
    mode: NDArray[np.intp]


@cache
def _basis(n: int, modes: int) -> _Basis:
    """The products of [1, e, d] that matter most: of low order, low mode, or one joint alone."""
    factors = np.array(list(itertools.combinations_with_replacement(range(3 * n + 1), 3))).T
    order = np.repeat([0, 1, 2], [1, 2 * n, n])[factors].sum(axis=0)
    one_joint = ((factors == 0) | (factors % n == factors[2] % n)).all(axis=0)
    rank = np.where(one_joint, 1.0, 2.0) * 3.0**order / np.where(factors[1] == 0, 3, 1)
    ranks = np.outer(np.where(order < 2, np.inf, rank), 1.0 + np.arange(modes))
    chosen = np.argsort(ranks, axis=None, kind="stable")[: min(MOST_WEIGHTS, (ranks < 1e3).sum())]
    candidate, mode = np.unravel_index(chosen, ranks.shape)
    used, monomial = np.unique(candidate, return_inverse=True)
    return _Basis(np.ascontiguousarray(factors[:, used]), monomial, mode)


def _monomials(modes: Array, error: Array, remainder: Array) -> Array:
    """Monomials first, and then rows, if there are rows."""
    factors = _basis(remainder.shape[-1], modes.shape[-1]).factors
    values = np.concatenate((error[..., :1].T, error.T, remainder.T))
    values[0] = 1.0
    result: Array = values.take(factors[0], axis=0)
    result *= values.take(factors[1], axis=0)
    result *= values.take(factors[2], axis=0)
    return result


def blocks(rows: int) -> list[slice]:
    """Parts of so many rows, to be worked through in turn."""
    return [slice(first, first + BLOCK) for first in range(0, rows, BLOCK)]


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Σ ψ_k·W_k·σ(e, d), where σ holds monomials.

    Attributes:
        weights: W, (monomials, modes·n).
    """

    weights: Array

    @classmethod
    def zero(cls, n: int, modes: int) -> "Polynomial":
        """One that gives no torque."""
        return cls(np.zeros((_basis(n, modes).factors.shape[1], modes * n)))

    def torque(self, modes: Array, error: Array, remainder: Array) -> Array:
        """For one state, or for rows of them."""
        by_mode = _monomials(modes, error, remainder).T.dot(self.weights).reshape(*modes.shape, -1)
        return modes.dot(by_mode) if modes.ndim == 1 else (modes[:, None] @ by_mode)[:, 0]


def fit_polynomial(
    modes: Array, error: Array, remainder: Array, wanted: Array, importance: Array
) -> Polynomial:
    """Weighted least squares."""
    n, count = remainder.shape[1], modes.shape[1]
    _, monomial, mode = _basis(n, count)
    root = np.sqrt(importance / importance.mean()).astype(np.float32)
    single: list[Any] = [x.astype(np.float32) for x in (modes, error, remainder)]
    weighted_modes, weighted = single[0].T * root, (root[:, None] * wanted).astype(np.float32)
    weights = Polynomial.zero(n, count).weights.reshape(-1, count, n)
    squares, moments = np.zeros(len(weights)), np.zeros((len(mode), n))
    information = np.zeros((len(mode), len(mode)), np.float32, order="F")
    for rows in blocks(len(root)):
        columns = _monomials(*(x[rows] for x in single))
        squares += np.square(columns, dtype=float) @ root[rows] ** 2
        regressors = columns[monomial] * weighted_modes[mode, rows]
        information = ssyrk(1.0, regressors.T, 1.0, information, trans=True, overwrite_c=True)
        moments += regressors @ weighted[rows]
    # A monomial that stays at rounding error, like the remainder of a linear arm, gets no weight.
    scale = np.where(squares > 1e-18 * squares.max(), squares, np.inf)[monomial, None] ** -0.5
    system = scale * information * scale.T + np.diag(RIDGE * (1.0 + mode))
    weights[monomial, mode] = scale * scipy.linalg.solve(system, scale * moments, assume_a="sym")
    return Polynomial(weights.reshape(len(weights), -1))
