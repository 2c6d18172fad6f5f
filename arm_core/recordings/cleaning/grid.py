"""Finding the regular clock behind stamps that jitter, repeat or skip."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.arrays import Array
from arm_core.recordings.cleaning.signals import steps_at

STANDARD_ERRORS = 4.0
PHASE_ROWS = 48


def typical_step(time: Array) -> float:
    """Seconds between samples, whatever the gaps; 0 if the clock stands still."""
    low, middle, high = np.quantile(np.diff(time[:200_000]), [0.2, 0.5, 0.8], method="lower")
    if high - low < 0.3 * middle or 0 < middle - low < 1e-3 * middle or low == middle > 0:
        return float(middle)
    # Heavy jitter and bursts average out over a longer stride.
    stride = int(np.clip(len(time) // 4, 1, 256))
    steps = (time[stride:] - time[:-stride]) / stride
    middle = np.quantile(steps, 0.5, method="lower")
    return max(float(steps[np.abs(steps - middle) <= 0.25 * abs(middle)].mean()), 0.0)


def missing_samples(time: Array, step: float, position: Array) -> Array:
    """How many samples are missing after each row but the last."""
    steps = np.diff(time) / step
    if steps.max() <= 1.5:
        return np.zeros(len(steps))
    if np.quantile(np.abs(steps - np.round(steps))[:200_000], 0.8) < 0.03:
        return _lasting_delays(time / step)
    missing = _lasting_delays(_nearest_ticks(time, step))
    # Stamps that jitter can feign a loss, but then the arm has moved just as far as usual.
    rows = np.flatnonzero((missing > 0) & (missing < 20))
    last = len(steps) - 1
    beside = np.where(rows > 0, rows - 1, 2), np.where(rows < last, rows + 1, last - 2)
    move, before, after = (steps_at(position, index) for index in (rows, *beside))
    size = np.linalg.norm
    usual = np.maximum(size(move - before, axis=1), size(move - after, axis=1))
    isolated = ~np.isin(beside, rows).any(axis=0)
    missing[rows[isolated & (usual < 0.3 * size(move, axis=1))]] = 0
    return missing


def _lasting_delays(ticks: Array) -> Array:
    """A stamp that is late or early leaves its neighbours on time; a loss delays all after it."""
    steps = np.diff(ticks)
    missing = np.zeros(len(steps))
    suspects = np.flatnonzero(steps > 1.5)
    burst = 1 / max(float(np.mean(steps > 0.5)), 1 / 32)
    width = max(8, round(2 * burst))
    lateness = ticks - np.arange(len(ticks))
    windows = sliding_window_view(np.pad(lateness, width, mode="edge"), width)
    stays_late = windows[suspects + width + 1].min(axis=1) - lateness[suspects]
    newly_late = lateness[suspects + 1] - windows[suspects + 1].max(axis=1)
    missing[suspects] = np.maximum(np.round(np.minimum(stays_late, newly_late)), 0)
    return missing


def _nearest_ticks(time: Array, step: float) -> Array:
    """Times in steps; whole numbers, if the stamps gather round the ticks of a regular clock."""
    if len(time) < 4 * PHASE_ROWS:
        return time / step
    blocks = time[: len(time) // PHASE_ROWS * PHASE_ROWS].reshape(-1, PHASE_ROWS)
    trial = blocks[:: len(blocks) // 32 + 1]
    options = step * np.arange(0.85, 1.1, 0.002)
    coherence = [np.abs(_phase(trial, option)).mean() for option in options]
    if max(coherence) < 0.35:
        return time / step
    step = options[np.argmax(coherence)]
    phase = np.unwrap(np.angle(_phase(blocks, step))) / (2 * np.pi)
    ticks: Array = np.round(time / step - np.interp(time, blocks.mean(axis=1), phase))
    return ticks


def _phase(blocks: Array, step: float) -> Any:
    """For each block, the mean of its stamps as points on a clock face that turns once a step."""
    return np.exp(2j * np.pi / step * blocks).mean(axis=1)


def fit_clock(times: list[Array], slots: list[Array]) -> tuple[float, list[float]]:
    """The step, and each stretch's start, that best give time = start + step·slot.

    Robots run at round rates, so a round value wins wherever the jitter allows it.
    """
    pairs = [(t - t.mean(), s - s.mean()) for t, s in zip(times, slots, strict=True)]
    leverage = sum(s @ s for _, s in pairs)
    step = float(sum(t @ s for t, s in pairs) / leverage)
    freedom = max(sum(map(len, times)) - len(times) - 1, 1)
    jitter = np.sqrt(sum(np.sum((t - step * s) ** 2) for t, s in pairs) / freedom)
    for digits in (0, 1):
        options = (float(f"{step:.{digits}e}"), 1 / float(f"{1 / step:.{digits}e}"))
        nearest = min(options, key=lambda option: abs(option - step))
        if abs(nearest - step) <= STANDARD_ERRORS * jitter / np.sqrt(leverage):
            step = nearest
            break
    starts = []
    for time, slot in zip(times, slots, strict=True):
        start = float(np.mean(time - step * slot))
        whole = step * round(start / step)
        near = abs(whole - start) <= STANDARD_ERRORS * jitter / np.sqrt(len(time))
        starts.append(whole if near else start)
    return step, starts


def stamps_are_true(time: Array, grid: Array, position: Array) -> bool:
    """Whether the arm was really sampled at these uneven times, rather than stamped carelessly.

    The right clock is the one on which the positions are smoother.
    """
    if len(time) < 6 or np.diff(time).min() <= 0:
        return False
    rows = np.arange(0, len(time) - 3, max(len(time) // 4000, 1))[:, None] + np.arange(4)
    samples = position[rows]
    travel = np.abs(samples[:, 3] - samples[:, 0])
    moving = travel > np.quantile(travel, 0.75)
    on_stamps, on_grid = (_jerk(clock[rows], samples)[moving] for clock in (time, grid))
    return bool(np.sum(on_stamps < 0.7 * on_grid) > 0.6 * moving.sum())


def _jerk(time: Array, values: Array) -> Array:
    """The size of the third divided difference of each four samples."""
    for order in (1, 2, 3):
        values = np.diff(values, axis=1) / (time[:, order:] - time[:, :-order])[..., None]
    return np.abs(values[:, 0])
