"""Few enough numbers for a page, whatever the length of the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array


def spread(length: int, count: int) -> NDArray[np.intp]:
    """At most `count` indices, spread evenly over `length`, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)


def resample(rows: Array, count: int) -> Array:
    """At most `count` evenly spaced rows, interpolated."""
    if len(rows) <= count:
        return rows
    places = np.linspace(0, len(rows) - 1, count)
    below = np.minimum(places.astype(int), len(rows) - 2)
    resampled: Array = rows[below] + (places - below)[:, None] * (rows[below + 1] - rows[below])
    return resampled


def keep_peaks(rows: Array, count: int) -> Array:
    """At most `count` rows: each stretch's lowest and highest value, in the order of its trend."""
    if len(rows) <= count:
        return rows
    bounds = spread(len(rows) + 1, count // 2 + 1)
    low, high = (extreme.reduceat(rows, bounds[:-1]) for extreme in (np.fmin, np.fmax))
    falling = rows[bounds[:-1]] > rows[bounds[1:] - 1]
    pairs = np.stack([np.where(falling, high, low), np.where(falling, low, high)], axis=1)
    return pairs.reshape(-1, rows.shape[1])


def rounded(values: Array, digits: int = 4) -> Any:
    """Nested lists with `digits` digits in the largest value, and None where it is not finite."""
    finite = np.isfinite(values)
    largest = np.abs(values[finite]).max(initial=1e-12)
    short = values.round(digits - 1 - int(np.floor(np.log10(largest))))
    return np.where(finite, short, np.array(None)).tolist()
