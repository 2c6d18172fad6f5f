"""Making rows evenly spaced: steady the stamps, bridge short holes, and cut at gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.recordings.cleaning import grid
from arm_core.recordings.cleaning.resampling import average_held, interpolate
from arm_core.recordings.joint_log import JointLog, slices
from arm_core.recordings.notes import Notes

# A longer hole is a gap. Any piece of an optimal motion is optimal, so cutting invents nothing.
LONGEST_HOLE = 0.025
LONGEST_HOLE_SAMPLES = 12


def evenly_spaced(log: JointLog, notes: Notes, held: bool = False) -> list[JointLog]:
    """The stretches between gaps, each on an even clock.

    Args:
        held: Whether each effort lasted until the next row, also where samples are missing.
    """
    if len(log) < 2 or not (step := grid.typical_step(log.time)):
        return []
    missing = grid.missing_samples(log.time, step, log.position)
    longest = min(LONGEST_HOLE / step - 1, LONGEST_HOLE_SAMPLES)
    gaps = np.flatnonzero(missing > max(longest, 0))
    notes.add("cut at gaps in time: {count}", len(gaps))
    pieces = [rows for rows in slices(len(log), gaps + 1) if rows.stop - rows.start > 1]
    stretches = [log.rows(rows) for rows in pieces]
    if all(_is_even(stretch.time) for stretch in stretches):
        return stretches
    slot = np.concatenate([[0.0], np.cumsum(missing + 1)])
    slots = [slot[rows] - slot[rows.start] for rows in pieces]
    step, starts = grid.fit_clock([stretch.time for stretch in stretches], slots)
    if grid.stamps_are_true(log.time, step * slot, log.position):
        notes.add("the samples are unevenly spaced, and were interpolated to an even rate")
        return [_resampled(s, _spanning(s.time, step), held=True) for s in stretches]
    result = []
    for stretch, start, numbers in zip(stretches, starts, slots, strict=True):
        steady = replace(stretch, time=start + step * numbers)
        if np.abs(steady.time - stretch.time).max() > 0.01 * step:
            notes.add(f"the stamps jitter or repeat, and were set to an even {1 / step:.4g} Hz")
        if holes := int(numbers[-1]) + 1 - len(numbers):
            notes.add("missing samples filled in by interpolation: {count}", holes)
            steady = _resampled(steady, start + step * np.arange(numbers[-1] + 1), held)
        result.append(steady)
    return result


def _is_even(time: Array) -> bool:
    steps = np.diff(time)
    return bool(steps[0] > 0 and np.ptp(steps) <= 1e-9 * steps[0] + 8 * np.spacing(time[-1]))


def _spanning(time: Array, step: float) -> Array:
    return np.linspace(time[0], time[-1], max(round((time[-1] - time[0]) / step), 1) + 1)


def _resampled(log: JointLog, time: Array, held: bool) -> JointLog:
    channels: dict[str, Any] = {}
    for name, values in log.channels().items():
        if name == "effort" and not np.isfinite(values[-1]).all():
            values = np.vstack([values[:-1], values[-2]])
        method = average_held if name == "effort" and held else interpolate
        channels[name] = method(log.time, values, time)
    return replace(log, time=time, **channels)
