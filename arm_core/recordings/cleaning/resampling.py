"""Values between samples."""

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array

BLOCK = 65_536


def interpolate(time: Array, values: Array, wanted: Array) -> Array:
    """Rows at the `wanted` times by local cubics; a row that is there is copied exactly."""
    result = np.empty((len(wanted), values.shape[1]))
    step = (time[-1] - time[0]) / (len(time) - 1)
    for first in range(0, len(wanted), BLOCK):
        at, rows = wanted[first : first + BLOCK], result[first : first + BLOCK]
        left = np.clip(time.searchsorted(at, side="right") - 1, 0, len(time) - 1)
        rows[:] = values[left]
        between = np.flatnonzero(time[left] != at)
        rows[between] = _cubic(time, values, at[between], left[between], step)
    return result


def average_held(time: Array, values: Array, wanted: Array) -> Array:
    """The mean over each `wanted` step of values that are held from one row to the next."""
    result = np.empty((len(wanted), values.shape[1]))
    result[-1] = values[-1]
    durations, steps = np.diff(time), np.diff(wanted)
    for column, held in zip(result.T, values.T, strict=True):
        impulse = np.concatenate([[0.0], np.cumsum((held[:-1] - held[0]) * durations)])
        column[:-1] = held[0] + np.diff(np.interp(wanted, time, impulse)) / steps
    return result


def _cubic(time: Array, values: Array, at: Array, left: NDArray[np.intp], step: float) -> Array:
    last = len(time) - 1
    inner = np.minimum(left, last - 1)
    # Outer nodes as far off as the hole is wide keep noise from being magnified.
    reach = np.maximum(np.round((time[inner + 1] - time[inner]) / step), 1).astype(int)
    nodes = np.clip([inner - reach, inner, inner + 1, inner + 1 + reach], 0, last)
    if last < 3:
        nodes = nodes[1:3]
    else:
        nodes[:, inner == 0] = np.arange(4)[:, None]
        nodes[:, inner == last - 1] = np.arange(last - 3, last + 1)[:, None]
    result = np.zeros((len(at), values.shape[1]))
    for index, node in enumerate(nodes):
        others = time[np.delete(nodes, index, axis=0)]
        result += np.prod((at - others) / (time[node] - others), axis=0)[:, None] * values[node]
    return result
