"""White noise in sampled signals: its level, and smoothing it away. Each signal is a column."""

import math

import numpy as np
from scipy.linalg import solveh_banded

from arm_core.arrays import Array

JUDGED_ROWS = 500
THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])
PENALTIES = 10.0 ** np.arange(-3, 13)
TRIAL_ROWS = 20_000


def noise_level(values: Array, order: int = 6) -> Array:
    """Each standard deviation, from differences of this order. A fast signal adds to it."""
    order = min(len(values) // 2, order)
    rows = np.arange(0, len(values) - order, len(values) // JUDGED_ROWS + 1)
    differences = np.diff(values[rows[:, None] + np.arange(order + 1)], n=order, axis=1)[:, 0]
    level: Array = np.median(np.abs(np.nan_to_num(differences)), axis=0)
    return level / (0.6745 * math.sqrt(math.comb(2 * order, order)))


def smooth(values: Array, heavier: float = 1.0) -> Array:
    """Whittaker's smoother: minimise |z − values|² + penalty·|Δ³z|². Columns without noise stay.

    Args:
        heavier: A factor on the penalty that cross-validation chooses.
    """
    result = values.copy()
    if len(values) < 8:
        return result
    start = (len(values) - min(len(values), TRIAL_ROWS)) // 2
    trial = values[start : start + TRIAL_ROWS]
    best = np.argmin([_cross_validation(trial, penalty) for penalty in PENALTIES], axis=0)
    for index in set(best.tolist()) - {0}:
        columns = best == index
        result[:, columns] -= _residual(values[:, columns], heavier * PENALTIES[index])
    return result


def _residual(values: Array, penalty: float) -> Array:
    """values − z = Δ³ᵀ(Δ³Δ³ᵀ + I / penalty)⁻¹Δ³·values, whose matrix has constant diagonals."""
    diagonals = np.correlate(THIRD_DIFFERENCE, THIRD_DIFFERENCE, "full")[:4]
    diagonals[-1] += 1 / penalty
    bands = np.repeat(diagonals[:, None], len(values) - 3, axis=1)
    multipliers = solveh_banded(bands, np.diff(values, n=3, axis=0))
    return -np.diff(np.pad(multipliers, ((3, 3), (0, 0))), n=3, axis=0)


def _cross_validation(values: Array, penalty: float) -> Array:
    """The generalised cross-validation score, with the eigenvalues of an endless series."""
    frequencies = np.linspace(0, np.pi, len(values) - 1)[1:-1]
    damping = penalty * (2 - 2 * np.cos(frequencies)) ** 3
    score: Array = np.sum(_residual(values, penalty) ** 2, axis=0)
    return score / float(np.sum(damping / (1 + damping))) ** 2
