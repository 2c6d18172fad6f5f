"""The trained terms for small errors. None is linear in e, so the local gain stays exact."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from arm_model.arrays import Array

MOST_WEIGHTS = 700  # for each joint
RIDGE = 1e-5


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
    taken = values.take(factors, axis=0)
    result: Array = taken[0] * taken[1] * taken[2]
    return result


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
    root = np.sqrt(importance / importance.mean())
    columns = _monomials(modes, error, remainder) * root
    size = np.linalg.norm(columns, axis=1)
    # A monomial that stays at rounding error, like the remainder of a linear arm, gets no weight.
    size = np.where(size > 1e-9 * size.max(), size, np.inf)
    regressors = (columns / size[:, None]).astype(np.float32)[monomial]
    regressors *= np.ascontiguousarray(modes.T, np.float32)[mode]
    information = (regressors @ regressors.T).astype(float) + np.diag(RIDGE * (1.0 + mode))
    moments = regressors @ (root[:, None] * wanted).astype(np.float32)
    weights = np.zeros((len(columns), count, n))
    weights[monomial, mode] = scipy.linalg.solve(information, moments) / size[monomial, None]
    return Polynomial(weights.reshape(len(columns), -1))
