"""One clock for a recording: when each row was measured, and the same rows evenly spaced.

The model is a sensor that measures at ticks start + step·k. A row may repeat a tick or skip some,
and its stamp may be late. Where the arm moves steadily, the distance from row to row counts the
ticks; elsewhere, lateness that is never caught up does. What the ticks leave unexplained in the
stamps is jitter, which is removed, or drift, which is followed: so a wrong count cannot warp time.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.linalg import solveh_banded

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.noise import BLOCK, outliers, sure_noise
from arm_core.recordings.source import JointLog, Notes, check_size, slices

# Seconds without a sample that are filled in; 20 times as many if the arm has not moved.
LONGEST_HOLE = 0.025
# The slowest sensor whose repeats are told from a rest, in seconds per tick.
LONGEST_TICK = 0.11
# Stamps that change less often than this are no clock.
MOST_SAMPLES_PER_STAMP = 32
# A late stamp is caught up within this many rows.
CATCH_UP = 255
# Positions prefer a clock if it lowers the log of their roughness by this much.
CLEARLY = 0.2


def typical_step(time: Array) -> float:
    """Seconds between rows, whatever the gaps; 0 if the clock stands still."""
    if len(time) < 2:
        return 0.0
    steps = np.diff(time := time[:200_000])
    low, middle = np.quantile(steps, [0.25, 0.5], method="lower")
    if low <= 0.5 * middle:  # bursts average out over a longer stride
        stride = int(np.clip(len(time) // 4, 1, CATCH_UP))
        steps = (time[stride:] - time[:-stride]) / stride
        middle = np.quantile(steps, 0.5, method="lower")
    return max(float(steps[np.abs(steps - middle) <= 0.6 * abs(middle)].mean()), 0.0)


def stamps_run(log: JointLog) -> bool:
    """Whether the stamps are a clock, rather than zero or frozen."""
    moved, ticks = _travel(log.position) > 0, np.count_nonzero(np.diff(log.time))
    unset = np.count_nonzero(moved & (log.time[1:] == 0))
    running = ticks and ticks * MOST_SAMPLES_PER_STAMP >= moved.sum() >= 2 * unset
    return len(log) == 1 or bool(running)


def in_order(log: JointLog, notes: Notes) -> JointLog:
    """Sort rows that were shuffled, mend single wrong stamps, and drop repeats of a sample."""
    travel = _travel(log.position)
    if (np.diff(log.time) < 0).any():
        order = np.argsort(log.time, kind="stable")
        # If the stamps jitter or start again, the file's order is the smoother one.
        if (np.diff(log.time) <= 0).all():
            log, travel = log.rows(slice(None, None, -1)), travel[::-1]
        elif (shorter := _travel(log.position[order])).sum() < travel.sum():
            notes.add("the rows were out of order, and were sorted by time")
            log, travel = log.rows(order), shorter
    if (wrong := outliers(log.time[:, None], 4 * typical_step(log.time), 2)).any():
        notes.add(
            "stray stamps, such as zeros, placed between their neighbours: {count}", wrong.sum()
        )
        rows = np.arange(len(log))
        log = replace(log, time=np.interp(rows, rows[~wrong], log.time[~wrong]))
    if travel.all():
        return log
    copies = (travel == 0) & (np.diff(log.time) == 0)
    repeats = copies | _stale(log, travel)
    # A lockstep simulator repeats its first state until the controller answers.
    waiting = int(np.argmin(copies))
    notes.add("repeated samples left out: {count}", repeats.sum() - waiting)
    unwanted = np.concatenate([[False], repeats])
    unwanted[: waiting + 1] = np.arange(waiting + 1) < waiting
    return log.without(unwanted)


def evenly_spaced(
    log: JointLog, notes: Notes, bridge: float = LONGEST_HOLE, held: bool = False
) -> list[JointLog]:
    """The stretches between gaps, each on an even clock. Even rows come back as they are.

    Args:
        bridge: Seconds without a sample that are filled in.
        held: Whether each effort lasted until the next row, also where samples are missing.
    """
    if not (step := typical_step(log.time)):
        return []
    if _is_even(log.time):
        return [log]
    travel, noise = _travel(log.position), _noise(log.position)

    def gaps(waits: Array) -> Any:
        longest = np.where(travel <= 4 * noise, 20 * bridge, bridge)
        return np.flatnonzero(waits > np.maximum(1.001 * longest, 1.75 * step))

    ticks = _ticks(log.time / step, travel, noise)
    pieces = slices(len(log), gaps(step * ticks) + 1)
    stretches = [log.rows(rows) for rows in pieces if rows.stop - rows.start > 1]
    if all(_is_even(stretch.time) for stretch in stretches):
        notes.add("cut at gaps in time: {count}", len(pieces) - 1)
        return stretches
    time, step = _fit_ticks(log.time, ticks, pieces)
    unseen = step * max(noise / (np.quantile(travel, 0.9) or 1.0), 1e-3)
    if (uneven := _uneven_times(log, time, unseen)) is None:
        if np.abs(time - log.time).max() > 0.01 * step:
            notes.add(f"the stamps jitter or repeat, and were set to an even {1 / step:.4g} Hz")
        filled = sum((ticks[rows.start : rows.stop - 1] - 1).sum() for rows in pieces)
        notes.add("missing samples filled in by interpolation: {count}", filled)
    else:
        notes.add("the samples are unevenly spaced, and were interpolated to an even rate")
        time, first = np.unique(uneven, return_index=True)
        log, step = log.rows(first), max(step, typical_step(time)) if len(time) < len(log) else step
        travel = _travel(log.position)
        pieces = slices(len(log), gaps(np.diff(time)) + 1)
    notes.add("cut at gaps in time: {count}", len(pieces) - 1)
    stretches = [
        replace(log, time=time).rows(rows) for rows in pieces if rows.stop - rows.start > 1
    ]
    check_size(int(sum(np.ptp(s.time) for s in stretches) / step) * log.position.shape[1])
    return [_resampled(stretch, step, max(bridge, 2 * step), held) for stretch in stretches]


def interpolate(time: Array, values: Array, wanted: Array, curved: float = np.inf) -> Array:
    """Rows at the `wanted` times by local cubics; a row that is there is copied exactly.

    Args:
        curved: Across more seconds than this, the line is straight.
    """
    result, last = np.empty((len(wanted), values.shape[1])), len(time) - 1
    slack = 1e-6 * (time[-1] - time[0]) / last
    for first in range(0, len(wanted), BLOCK):
        at, rows = wanted[first : first + BLOCK], result[first : first + BLOCK]
        left = np.clip(time.searchsorted(at + slack, side="right") - 1, 0, last)
        rows[:] = values[left]
        new = np.flatnonzero(np.abs(time[left] - at) > slack)
        at, left = at[new], np.minimum(left[new], last - 1)
        # Outer nodes about as far off as the hole is wide keep noise from being magnified.
        width = time[left + 1] - time[left]
        before = time.searchsorted(time[left] - 0.6 * width, side="right") - 1
        after = time.searchsorted(time[left + 1] + 0.6 * width)
        earlier = time.searchsorted(time[before] - 0.6 * width, side="right") - 1
        later = time.searchsorted(time[np.minimum(after, last)] + 0.6 * width)
        outer = np.where(before < 0, later, before), np.where(after > last, earlier, after)
        nodes = np.array([left, left + 1, *outer])
        cubic = (width <= curved) & ((nodes >= 0) & (nodes <= last)).all(axis=0)
        for chosen, used in ((cubic, nodes[:, cubic]), (~cubic, nodes[:2, ~cubic])):
            rows[new[chosen]] = _lagrange(time[used], values[used], at[chosen])
    return result


def _lagrange(times: Array, values: Array, at: Array) -> Array:
    """Polynomials through `times` (nodes, N) and `values` (nodes, N, n), each at one time."""
    result = values[0].copy()
    for index in range(1, len(times)):
        others = np.delete(times, index, axis=0)
        weight = np.prod((at - others) / (times[index] - others), axis=0)
        result += weight[:, None] * (values[index] - values[0])
    return result


def _travel(position: Array) -> Array:
    """How far the joints move, in sum, from each row to the next."""
    travel = np.zeros(len(position) - 1)
    for first in range(0, len(travel), BLOCK):
        steps = np.abs(np.diff(position[first : first + BLOCK + 1], axis=0))
        travel[first : first + BLOCK] = steps @ np.ones(position.shape[1])
    return travel


def _noise(position: Array) -> float:
    """The travel that noise or the encoders' resolution can feign."""
    rows = np.arange(0, len(position) - 1, len(position) // 20_000 + 1)
    level = sure_noise(position)
    for joint, steps in enumerate(np.abs(position[rows + 1] - position[rows]).T):
        if (steps := steps[steps > 0]).size:
            counts = steps[steps < 3.5 * steps.min()] / steps.min()
            if np.mean(np.abs(counts - np.round(counts)) < 0.2) > 0.9:
                level[joint] = max(level[joint], steps.min() / 2)
    return float(level.sum())


def _ticks_travelled(travel: Array, noise: float, guess: Array | float = 1.0) -> Array:
    """Each step in ticks of its neighbours' length, where the arm moves steadily; else 0."""
    pace = travel / guess
    usual = ndimage.median_filter(pace, 9, mode="mirror")
    change = ndimage.rank_filter(np.abs(np.diff(pace, prepend=np.inf)), 2, 9, mode="mirror")
    ratio = travel / np.where(usual > np.maximum(4 * change, 8 * noise), usual, np.inf)
    return np.where((np.abs(ratio - np.round(ratio)) < 0.3) & (ratio < 7.5), np.round(ratio), 0)


def _stale(log: JointLog, travel: Array) -> Mask:
    """The steps in which the arm seems to stand amid steady motion: the sensor was read again."""
    stale, moves = np.zeros(len(travel), dtype=bool), np.flatnonzero(travel)
    if len(moves) < 10:
        return stale
    steady = _ticks_travelled(travel[moves], _noise(log.position[moves[:200_000]])) > 0
    amid = steady[:-1] & steady[1:]
    short = log.time[moves[1:]] - log.time[moves[:-1] + 1] <= LONGEST_TICK
    found = amid & short & (np.diff(moves) > 1)
    if log.velocity is not None:
        found &= ~(np.abs(log.velocity[moves[:-1] + 1] - log.velocity[moves[1:]]) > 0).any(axis=1)
    # If repeats are the rule, the logger outran the sensor in slow motion too.
    if found.sum() > 0.25 * amid.sum() + 2:
        stale[:] = True
    else:
        stale[moves[0] : moves[-1]] = np.repeat(found, np.diff(moves))
    stale[moves] = stale[moves[1:][~short] - 1] = False
    return stale


def _ticks(stamps: Array, travel: Array, noise: float) -> Array:
    """The ticks from each row to the next, given the stamps in steps."""
    waits = np.diff(stamps)
    ticks = np.maximum(np.round(waits), 1)
    if np.abs(waits - ticks).max() < 1e-4:
        return ticks
    for _ in range(2):
        travelled, guess = _ticks_travelled(travel, noise, ticks), ticks
        ticks = np.where(travelled > 0, travelled, guess)
        plain = (travelled > 0) & (np.abs(waits - ticks) < 1)
        scale = ticks[plain].sum() / waits[plain].sum() if plain.mean() > 0.9 else 1.0
        late = ndimage.median_filter(scale * stamps - np.arange(len(stamps)), 3, mode="nearest")
        lasting = ndimage.minimum_filter1d(late, CATCH_UP, mode="nearest", origin=-(CATCH_UP // 2))
        stamped = 1 + np.maximum(np.floor(np.diff(lasting) + 0.39), 0)
        ticks = np.where((travelled > 0) & (stamped < 8), travelled, stamped)
        if np.array_equal(ticks, guess):
            break
    return ticks


def _fit_ticks(stamps: Array, ticks: Array, pieces: list[slice]) -> tuple[Array, float]:
    """The time of each row's tick, and the step. Each of the `pieces` has its own start.

    Robots run at round rates and from round times, which win wherever the jitter allows them.
    """
    slot, late = np.concatenate([[0.0], np.cumsum(ticks)]), stamps.copy()
    for rows in pieces:
        slot[rows] -= slot[rows].mean()
        late[rows] -= late[rows].mean()
    if (step := float(late @ slot / (slot @ slot))) <= 0:
        raise InputError("its times do not advance; give each row its time in seconds")
    behind = np.diff(stamps, prepend=-np.inf) <= 0
    if len(pieces) == 1 and 8 <= behind.sum() < len(stamps) / 2:
        # The rows of a stall come in one burst, under one late stamp, and would tilt the line.
        behind[:-1] |= behind[1:]
        step = (
            float(np.polyfit(slot[~behind], late[~behind], 1)[0]) if (~behind).sum() > 8 else step
        )
    jitter = float(np.std(late - step * slot))
    for digits in (0, 1):
        options = (float(f"{step:.{digits}e}"), 1 / float(f"{1 / step:.{digits}e}"))
        nearest = min(options, key=lambda option: abs(option - step))
        if abs(nearest - step) * min(2 * np.abs(slot).max(), np.linalg.norm(slot) / 4) <= jitter:
            step = nearest
            break
    time = np.empty(len(stamps))
    for rows in pieces:
        elapsed = step * np.round(slot[rows] - slot[rows.start])
        late = stamps[rows] - elapsed
        start, error = float(np.median(late)), np.std(late) / np.sqrt(len(late))
        whole = step * round(start / step)
        time[rows] = elapsed + (whole if abs(whole - start) <= 6 * error else start)
    return time, step


def _uneven_times(log: JointLog, ticks: Array, unseen: float) -> Array | None:
    """When the rows were measured, unless that was at the times of their `ticks`.

    The stamps' lateness is taken as white jitter, which is an error, plus a random walk, which is
    real. Over m rows it then changes with the variance 2·jitter + m·walk, which gives both, and
    Kalman's smoother leaves less error than the stamps have. The positions may know better.

    Args:
        unseen: Seconds by which a row can be moved without passing its noise.
    """
    late, count = log.time - ticks, len(log)
    if count < 4 or np.abs(late).max() <= 1e-3 * log.step:
        return None
    lags = 2 ** np.arange(max(int(np.log2(count)) - 1, 2))
    change = np.array([np.mean((late[lag:] - late[:-lag]) ** 2) for lag in lags])
    walk = np.max((change[1:] - change[0] * (1 + 5 / np.sqrt(count))) / (lags[1:] - 1))
    best = ticks
    if walk > 0:
        ratio = max(change[0] - walk, 0) / (2 * walk)
        bands = np.array([[-ratio], [1 + 2 * ratio]]).repeat(count, axis=1)
        bands[1, [0, -1]] -= ratio
        if np.std(drift := solveh_banded(bands, late)) > unseen / 2:
            best = ticks + drift
    roughness = partial(_roughness, position=log.position)
    # Stalls and polling make stamps late for long, but they come back to their ticks.
    floor = ndimage.grey_opening(ndimage.median_filter(late, 3, mode="nearest"), CATCH_UP)
    bounded = np.ptp(floor) <= 3 * np.sqrt(change[0])
    if best is not ticks and bounded and roughness(ticks) < roughness(best) - CLEARLY:
        best = ticks
    if roughness(log.time) < roughness(best) - CLEARLY:
        best = log.time
    return None if best is ticks else best


def _roughness(clock: Array, position: Array) -> float:
    """The log of how far the positions are off local quintics in this clock, at two scales."""
    total = 0.0
    for stride in (stride for stride in (1, 6) if len(clock) > 16 * stride):
        starts = np.arange(0, len(clock) - 11 * stride, len(clock) // 500 + 3)
        rows = starts[:, None] + stride * np.arange(12)
        time = clock[rows] - clock[rows].mean(axis=1, keepdims=True)
        time /= np.abs(time).max(axis=1, keepdims=True) + 1e-300
        basis = np.linalg.qr(time[..., None] ** np.arange(6))[0]
        samples = position[rows] - position[rows[:, :1]]
        miss = samples - basis @ (basis.transpose(0, 2, 1) @ samples)
        total += np.log(np.sum(miss**2) + 1e-20 * np.sum(samples**2) + 1e-300)
    return total


def _is_even(time: Array) -> bool:
    steps, rounding = np.diff(time), np.spacing(max(abs(time[0]), abs(time[-1])))
    return bool(steps[0] > 0 and np.ptp(steps) <= 1e-9 * steps[0] + 8 * rounding)


def _resampled(log: JointLog, step: float, curved: float, held: bool) -> JointLog:
    count = max(round((log.time[-1] - log.time[0]) / step), 1) + 1
    if count == len(log) and _is_even(log.time):
        return log
    time = np.linspace(log.time[0], log.time[-1], count)
    channels: dict[str, Any] = {}
    for name, values in log.channels().items():
        if name == "effort" and not np.isfinite(values[-1]).all():
            values = np.vstack([values[:-1], values[-2]])
        if name == "effort" and held:
            channels[name] = _mean_of_held(log.time, values, time)
        else:
            channels[name] = interpolate(log.time, values, time, curved)
    return replace(log, time=time, received=None, **channels)


def _mean_of_held(time: Array, values: Array, wanted: Array) -> Array:
    """The mean over each `wanted` step of values that are held from one row to the next."""
    result = np.empty((len(wanted), values.shape[1]))
    result[-1] = values[-1]
    durations, steps = np.diff(time), np.diff(wanted)
    for column, held in zip(result.T, values.T, strict=True):
        impulse = np.concatenate([[0.0], np.cumsum((held[:-1] - held[0]) * durations)])
        column[:-1] = held[0] + np.diff(np.interp(wanted, time, impulse)) / steps
    return result
