"""Noise in sampled signals: its level, smoothing it away, and what is too large to be noise.

Each signal is a column.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solveh_banded

from arm_core.arrays import Array, Mask

JUDGED_ROWS = 500
THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])
PENALTIES = 10.0 ** np.arange(-3, 13)
TRIAL_ROWS = 20_000
BLOCK = 16_384

Rows = NDArray[np.intp]


def noise_level(values: Array, order: int = 6) -> Array:
    """Each standard deviation, from differences of this order. A fast signal adds to it."""
    order = min(len(values) // 2, order)
    rows = np.arange(0, len(values) - order, len(values) // JUDGED_ROWS + 1)
    differences = np.diff(values[rows[:, None] + np.arange(order + 1)], n=order, axis=1)[:, 0]
    level: Array = np.median(np.abs(np.nan_to_num(differences)), axis=0)
    return level / (0.6745 * math.sqrt(math.comb(2 * order, order)))


def sure_noise(values: Array) -> Array:
    """The same, erring low: motion inflates low orders, and stray rows inflate high ones."""
    if len(values) < 6:
        return np.zeros(values.shape[1])
    return np.asarray(np.min([noise_level(values, order) for order in (2, 4, 8)], axis=0))


def large_steps(values: Array, threshold: Array | float) -> Rows:
    """The rows after which a column changes by more than its threshold."""
    found = [np.empty(0, dtype=np.intp)]
    for first in range(0, len(values) - 1, BLOCK):
        large = np.abs(np.diff(values[first : first + BLOCK + 1], axis=0)) > threshold
        found.append(first + np.unique(np.flatnonzero(large) // values.shape[1]))
    return np.concatenate(found)


def short_way(change: Array, angles: Mask | bool) -> Array:
    """Changes, less one turn in the columns of `angles` where that makes them shorter."""
    turns = np.round(change / math.tau)
    short: Array = change - math.tau * turns * (np.abs(turns) == 1) * angles
    return short


def outliers(
    values: Array,
    least: Array | float,
    half: int,
    angles: Mask | bool = False,
    slopes: Array | None = None,
    step: float = 0.0,
) -> Mask:
    """The rows that lie off the running median of 2·half + 1 rows, by Hampel's test.

    That median follows ramps and jumps exactly, and ignores up to `half` wrong rows. A row may
    miss it by `least` plus six of the steps that are usual around it.

    Args:
        angles: The columns that may wrap.
        slopes: The signals' rates, if measured. Times `step`, they too count as usual steps.
    """
    count, offsets = len(values), np.arange(-half, half + 1)
    found = np.zeros(count, dtype=bool)
    steps = large_steps(values, least) if count > 2 * half else np.empty(0, dtype=np.intp)
    found[np.clip(steps[:, None] + offsets, 0, count - 1)] = True
    for rows in np.array_split(np.flatnonzero(found), np.count_nonzero(found) // 2048 + 1):
        around = values[np.clip(rows[:, None] + offsets, 0, count - 1)] - values[rows, None]
        miss = np.abs(np.sort(short_way(around, angles), axis=1)[:, half])
        inside = np.clip(rows, half, count - 1 - half)[:, None] + offsets
        moves = np.abs(short_way(np.diff(values[inside], axis=1), angles))
        usual = np.sort(moves, axis=1)[:, 2 * half // 3]
        if slopes is not None:
            usual = np.fmax(usual, step * np.fmax.reduce(np.abs(slopes[inside]), axis=1))
        found[rows] = (miss > least + 6 * usual).any(axis=1)
        # Near either end the median passes through the last row, so only a gross error shows.
        ends = (rows < half) | (rows >= count - half)
        miss = np.abs(values[rows[ends]] - np.median(values[inside[ends]], axis=1))
        found[rows[ends]] |= (miss > 400 * least + 6 * half * usual[ends]).any(axis=1)
    return found


def jumps(values: Array, least: Array, reach: int, angles: Mask | bool = False) -> Rows:
    """The rows after which a column changes by `least` more than four times any step in `reach`."""

    def steps(rows: Rows) -> Array:
        inside = np.clip(rows, 0, len(values) - 2)
        size = np.abs(short_way(values[inside + 1] - values[inside], angles))
        return np.where((rows == inside)[:, None], size, 0.0)

    rows = large_steps(values, least)
    room = steps(rows) - least
    for distance in range(1, reach + 1):
        room[room <= 4 * np.maximum(steps(rows - distance), steps(rows + distance))] = 0
        rows, room = rows[room.any(axis=1)], room[room.any(axis=1)]
        if not rows.size:
            break
    return rows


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
