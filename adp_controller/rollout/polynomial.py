"""The trained terms for small errors: of second and third order in e, so the gain stays exact."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from arm_model.arrays import Array

MOST_TERMS = 900
RIDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Σ ψ_k·W_k·[d, z ⊗ b], with z = [e, d] and b = [e, e_q²].

    Attributes:
        weights: W, (n + 9n², modes·n).
    """

    weights: Array

    @classmethod
    def zero(cls, n: int, modes: int) -> "Polynomial":
        """One that gives no torque."""
        return cls(np.zeros((n + 9 * n * n, modes * n)))

    def torque(self, modes: Array, error: Array, remainder: Array) -> Array:
        """For one state, or for rows of them."""
        by_mode = terms(error, remainder).dot(self.weights).reshape(*modes.shape, -1)
        return (modes[..., None, :] @ by_mode)[..., 0, :]


def terms(error: Array, remainder: Array) -> Array:
    """[d, z ⊗ b]."""
    angle = error[..., : remainder.shape[-1]]
    signals = np.concatenate((error, remainder), axis=-1)
    factors = np.concatenate((error, angle * angle), axis=-1)
    products = (signals[..., None] * factors[..., None, :]).reshape(*error.shape[:-1], -1)
    return np.concatenate((remainder, products), axis=-1)


def fit_polynomial(
    modes: Array, error: Array, remainder: Array, wanted: Array, importance: Array
) -> Polynomial:
    """Weighted least squares, on the terms that matter most."""
    n, count = remainder.shape[1], modes.shape[1]
    term, mode = _choose_terms(n, count)
    root = np.sqrt(importance / importance.mean())
    columns = np.ascontiguousarray(terms(error, remainder).T * root)
    size = np.linalg.norm(columns, axis=1)
    # A term that stays at rounding error, like the remainder of a linear arm, gets no weight.
    size = np.where(size > 1e-7 * size.max(), size, np.inf)
    regressors = (columns / size[:, None]).astype(np.float32)[term]
    regressors *= np.ascontiguousarray(modes.T, np.float32)[mode]
    information = (regressors @ regressors.T).astype(float) + np.diag(RIDGE * (1.0 + mode))
    moments = regressors @ (root[:, None] * wanted).astype(np.float32)
    weights = np.zeros((len(columns), count, n))
    weights[term, mode] = scipy.linalg.solve(information, moments) / size[term, None]
    return Polynomial(weights.reshape(len(columns), -1))


def _choose_terms(n: int, modes: int) -> tuple[NDArray[np.intp], ...]:
    """Indices of terms and their modes. Low modes, low orders and one joint's own come first."""
    signal, factor = np.indices((3 * n, 3 * n)).reshape(2, -1)
    order = 2 + (signal >= 2 * n) + (factor >= 2 * n)
    rank = np.where(signal % n == factor % n, 1.0, 2.0) * 3.0 ** (order - 1)
    rank[(order == 2) & (signal > factor)] = np.inf  # the same product stands twice
    ranks = np.outer(np.concatenate([np.ones(n), rank]), 1.0 + np.arange(modes))
    chosen = np.argsort(ranks, axis=None, kind="stable")[
        : min(MOST_TERMS, np.isfinite(ranks).sum())
    ]
    return np.unravel_index(chosen, ranks.shape)
