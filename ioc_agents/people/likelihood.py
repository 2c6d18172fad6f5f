"""The weights and scales that make demonstrations likeliest, given their starts and goals.

With S the coefficients' scatter, summed over the joints at their scales, ν its degrees of freedom,
P = Σ w_k·A_k, and G and Σ from `condition`, the negative log-likelihood is convex in w:

    L(w) = ½·[tr(P·S) − tr(Gᵀ·P·G·S_ends) − ν·log det P_inner]
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from arm_core.arrays import Array
from arm_core.model.primitive import DEFAULT_WEIGHTS, ENDS, INNER, condition, feature_matrices

NEWTON_STEPS = 30
PRIOR = 0.3  # motions of one joint that the default weights count for
SMALLEST_SCALE = 1e-12  # rad²: that of a joint that every demonstration moves alike


def fit_weights(scatter: Array, count: int) -> tuple[Array, Array]:
    """The (11,) weights and (n,) scales of `count` demonstrations with an (n, K, K) scatter."""
    joints, size, _ = scatter.shape
    if count < 2:
        return DEFAULT_WEIGHTS, np.ones(joints)
    features, freedom = feature_matrices(size), joints * (count - 1)
    gain, covariance = condition(np.tensordot(DEFAULT_WEIGHTS, features, 1))
    weights = DEFAULT_WEIGHTS
    for _ in range(2):
        pooled = np.tensordot(1 / _scales(weights, scatter, count), scatter, 1)
        # Part of an imagined motion of the default keeps the weights finite where data is short.
        pooled += PRIOR * (gain @ pooled[ENDS][:, ENDS] @ gain.T / freedom + covariance)
        weights = _newton(weights, pooled, freedom + PRIOR)
    return weights, _scales(weights, scatter, count)


def loss(weights: Array, scatter: Array, freedom: float) -> float:
    """L(w) for a (K, K) scatter; infinite where the weights leave part of the motion free."""
    precision = np.tensordot(weights, feature_matrices(len(scatter)), 1)
    try:
        root = np.linalg.cholesky(precision[INNER, INNER])
    except np.linalg.LinAlgError:
        return np.inf
    return float(_misfit(precision, scatter) / 2 - freedom * np.log(np.diag(root)).sum())


def derivatives(weights: Array, scatter: Array, freedom: float) -> tuple[Array, Array]:
    """The (11,) gradient and the (11, 11) Hessian of `loss`."""
    features = feature_matrices(len(scatter))
    gain, covariance = condition(np.tensordot(weights, features, 1))
    explained = gain @ scatter[ENDS][:, ENDS] @ gain.T
    gradient = np.tensordot(features, scatter - explained - freedom * covariance, 2) / 2
    left, right = covariance @ features, features @ (freedom / 2 * covariance + explained)
    return gradient, np.tensordot(left, right, ((1, 2), (1, 2)))


def _misfit(precision: Array, scatter: Array) -> Array:
    """The cost that the ends do not account for, of one (K, K) scatter or of several."""
    rest = precision[:, INNER] @ np.linalg.solve(precision[INNER, INNER], precision[INNER])
    return np.tensordot(scatter, rest, 2)


def _scales(weights: Array, scatter: Array, count: int) -> Array:
    size = scatter.shape[-1]
    misfit = _misfit(np.tensordot(weights, feature_matrices(size), 1), scatter)
    return np.asarray(misfit / ((count - 1) * (size - 2)) + SMALLEST_SCALE)


def _newton(weights: Array, scatter: Array, freedom: float) -> Array:
    """Newton's method under w ≥ 0: each step is a non-negative least-squares problem."""
    value = loss(weights, scatter, freedom)
    for _ in range(NEWTON_STEPS):
        gradient, hessian = derivatives(weights, scatter, freedom)
        unit = 1 / np.sqrt(np.diag(hessian))
        root = np.linalg.cholesky(hessian * np.outer(unit, unit) + 1e-10 * np.eye(len(unit)))
        target = root.T @ (weights / unit) - solve_triangular(root, gradient * unit, lower=True)
        step = nnls(root.T, target)[0] * unit - weights
        if (gain := -gradient @ step) < 1e-8 * freedom:
            return np.asarray(weights + step)  # the error after it is the square of this one
        for length in 0.5 ** np.arange(30):
            trial = loss(weights + length * step, scatter, freedom)
            if trial <= value - 1e-4 * length * gain:
                weights, value = weights + length * step, trial
                break
    return weights
