"""Which clock a recording is on, and putting its rows in order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.recordings.cleaning.grid import typical_step
from arm_core.recordings.joint_log import JointLog
from arm_core.recordings.notes import Notes

# A larger time is a date, which says nothing of when the reference began.
LATEST_PLAIN_TIME = 1e8
# Stamps that change less often than this are no clock.
MOST_SAMPLES_PER_STAMP = 32
SURELY_MOVING = 0.05


def on_one_clock(logs: Sequence[JointLog], notes: Notes) -> list[JointLog]:
    """The same logs, timed by their stamps if those are usable and else by their arrival."""
    untimed = [~np.isfinite(log.time) for log in logs]
    notes.add("samples without a time left out: {count}", sum(map(np.count_nonzero, untimed)))
    logs = [log.without(rows) for log, rows in zip(logs, untimed, strict=True)]
    if not all(_stamps_run(log) for log in logs):
        if any(log.received is None for log in logs):
            raise InputError(
                "the time column is empty or stands still; give each row its time in seconds"
            )
        notes.add("the stamps are zero or stand still, so the times of arrival are used")
        logs = [replace(log, time=log.received) for log in logs if log.received is not None]
    timed = []
    for log in logs:
        unset = _unset(log.time)
        if unset.any():
            notes.add("stamps of zero, placed between their neighbours: {count}", unset.sum())
            rows = np.arange(len(log))
            time = np.interp(rows, rows[~unset], log.time[~unset], left=np.nan, right=np.nan)
            log = replace(log, time=time).without(np.isnan(time))
        timed.append(log)
    return timed


def in_order(log: JointLog, notes: Notes) -> JointLog:
    """Sort rows that were shuffled, and drop repeats."""
    if (np.diff(log.time) < 0).any():
        order = np.argsort(log.time, kind="stable")
        # If the stamps jitter or start again, the file's order is the smoother one.
        if log.time[0] > log.time[-1] and (np.diff(log.time) <= 0).all():
            log = log.rows(order)
        elif _travel(log.position[order]).sum() < _travel(log.position).sum():
            notes.add("the rows were out of order, and were sorted by time")
            log = log.rows(order)
    return _without_repeats(log, notes)


def has_own_origin(log: JointLog) -> bool:
    """Whether its times are on the reference's clock. Stamps of messages, and dates, are not."""
    return log.received is None and log.time[0] <= LATEST_PLAIN_TIME


def _stamps_run(log: JointLog) -> bool:
    if len(log) < 2:
        return len(log) == 1
    unset = _unset(log.time)
    moved = _travel(log.position) > 0
    ticks = np.count_nonzero(np.diff(log.time[~unset]))
    return bool(ticks and unset.mean() < 0.5 and ticks * MOST_SAMPLES_PER_STAMP >= moved.sum())


def _unset(time: Array) -> Mask:
    """Stamps of zero among stamps that run; a clock that starts or starts again at 0 is set."""
    zero: Mask = time == 0
    if not zero.any() or zero.all():
        return zero & (len(time) > 1)
    rows, set_rows = np.flatnonzero(zero), np.flatnonzero(~zero)
    following = time[set_rows[np.minimum(set_rows.searchsorted(rows), len(set_rows) - 1)]]
    step = typical_step(np.unique(time)) if len(set_rows) > 1 else np.inf
    if len(rows) == 1 and np.abs(time[set_rows]).min() <= 1.5 * step:
        return np.zeros_like(zero)
    before = np.where(rows < set_rows[0], LATEST_PLAIN_TIME, 1.5 * step)
    zero[rows] = np.abs(following) > before
    return zero


def _without_repeats(log: JointLog, notes: Notes) -> JointLog:
    """Drop second copies of a sample. Distinct samples under one stamp of a coarse clock stay."""
    waits, travel = np.diff(log.time), _travel(log.position)
    same_stamp, still = waits == 0, travel == 0
    repeat = same_stamp & still
    if same_stamp.any() and not same_stamp.all():
        repeat |= same_stamp & (travel[same_stamp].mean() <= 0.3 * travel[~same_stamp].mean())
    if still.any() and not still.all():
        repeat |= still & (np.abs(waits) < 0.25 * np.median(waits[~still]))
    if log.velocity is not None and not still.all():
        # Sent again under a new stamp: it claims to move, yet all of it equals the row before.
        rows = np.flatnonzero(still)
        rows = rows[(log.velocity[rows] == log.velocity[rows + 1]).all(axis=1)]
        speed = np.abs(log.velocity[rows]).max(axis=1)
        if np.count_nonzero(speed > SURELY_MOVING) > 2:
            repeat[rows[speed > 0]] = True
    # A lockstep simulator repeats its first state until the controller answers.
    waiting = int(np.argmin(repeat)) if repeat.size else 0
    notes.add("repeated samples left out: {count}", repeat.sum() - waiting)
    unwanted = np.concatenate([[False], repeat])
    unwanted[: waiting + 1] = np.arange(waiting + 1) < waiting
    return log.without(unwanted)


def _travel(position: Array) -> Array:
    """How far the joints move, in sum, from each row to the next."""
    travel = np.zeros(len(position) - 1)
    for first in range(0, len(travel), 65_536):
        steps = np.abs(np.diff(position[first : first + 65_537], axis=0))
        travel[first : first + 65_536] = steps @ np.ones(position.shape[1])
    return travel
