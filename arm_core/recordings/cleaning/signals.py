"""Noise, averages and jumps of sampled signals. Each signal is a column."""

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array
from arm_core.model.noise import noise_level

BLOCK = 16_384


def sure_noise(values: Array, order: int = 8) -> Array:
    """Each column's white noise; none where the rows are too few to tell it from motion."""
    return noise_level(values, order) if len(values) >= 6 else np.zeros(values.shape[1])


def block_means(values: Array, size: int) -> Array:
    """The mean of each `size` rows; rows left over are dropped."""
    blocks = values[: len(values) // size * size].reshape(-1, size, values.shape[1])
    return np.full(size, 1 / size) @ blocks


def between(values: Array, share: float = 0.5) -> Array:
    """The values that lie `share` of the way from each row to the next."""
    return values[:-1] + share * np.diff(values, axis=0)


def column_span(values: Array) -> Array:
    """Each column's range, judged from some thousand rows."""
    sample = values[:: max(len(values) // 20_000, 1)]
    span: Array = np.nanmax(sample, axis=0) - np.nanmin(sample, axis=0)
    return span


def large_steps(values: Array, threshold: Array) -> NDArray[np.intp]:
    """The rows after which a column changes by more than its threshold."""
    found = [np.empty(0, dtype=np.intp)]
    for first in range(0, len(values) - 1, BLOCK):
        large = np.abs(np.diff(values[first : first + BLOCK + 1], axis=0)) > threshold
        found.append(first + np.unique(np.flatnonzero(large) // values.shape[1]))
    return np.concatenate(found)


def steps_at(values: Array, rows: NDArray[np.intp]) -> Array:
    """The change after each of `rows`; past either end, the first or last change."""
    rows = np.clip(rows, 0, len(values) - 2)
    return values[rows + 1] - values[rows]


def jumps(values: Array, least: Array, reach: int) -> NDArray[np.intp]:
    """The rows that start with a change above `least` that dwarfs all others within `reach`."""
    threshold = least + 10 * sure_noise(values)
    rows = large_steps(values, threshold)
    for distance in range(1, reach + 1):
        size = np.abs(steps_at(values, rows))
        around = np.maximum(*(np.abs(steps_at(values, rows + d)) for d in (-distance, distance)))
        rows = rows[((size > threshold) & (size > 5 * around)).any(axis=1)]
        if not rows.size:
            break
    return rows + 1


def rms(values: Array) -> Array:
    """Each column's root mean square."""
    level: Array = np.sqrt(np.mean(values**2, axis=0))
    return level
