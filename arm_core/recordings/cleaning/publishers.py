"""One log of the task's joints, from all that publish on a topic."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.motion import CHANNELS
from arm_core.recordings.cleaning.clock import on_one_clock
from arm_core.recordings.cleaning.grid import typical_step
from arm_core.recordings.cleaning.resampling import interpolate
from arm_core.recordings.joint_log import JointLog, any_in_row
from arm_core.recordings.notes import Notes

# Anything larger is damage, or a driver's way of saying that it has no value.
LARGEST_VALUE = 1e12


def gather(logs: Sequence[JointLog], joints: Sequence[str], notes: Notes) -> JointLog:
    """The rows that have a time and a position for each of `joints`, in that order."""
    groups: dict[tuple[str, ...], list[JointLog]] = {}
    for log in logs:
        if ours := tuple(joint for joint in joints if joint in log.joints):
            log = log.columns(ours)
            for values in (log.time, *log.channels().values()):
                values[(values > LARGEST_VALUE) | (values < -LARGEST_VALUE)] = np.nan
            unknown = any_in_row(np.isnan(log.position))
            if not unknown.all():
                notes.add("samples without a position left out: {count}", unknown.sum())
                groups.setdefault(ours, []).append(log.without(unknown))
    parts: list[JointLog] = []
    needed = list(joints)
    for ours in sorted(groups, key=lambda ours: -sum(map(len, groups[ours])) * len(ours)):
        if new := [joint for joint in ours if joint in needed]:
            parts.append(_one_publisher(groups[ours], notes).columns(new))
            needed = [joint for joint in needed if joint not in new]
    if needed:
        columns = (pair for log in logs for pair in zip(log.joints, log.position.T, strict=True))
        seen = {joint for joint, position in columns if np.isfinite(position).any()}
        joint = min(needed, key=seen.__contains__)
        raise InputError(f"every position of joint '{joint}' is empty or NaN; record it again")
    parts = on_one_clock(parts, notes)
    return _side_by_side(parts, notes).columns(joints) if parts[1:] else parts[0]


def _one_publisher(logs: list[JointLog], notes: Notes) -> JointLog:
    """Of publishers that name the same joints, the one that moves and has the most to say."""

    def merit(log: JointLog) -> tuple[bool, int]:
        return bool((log.position != log.position[0]).any()), len(log) * len(log.channels())

    if len(logs) == 1:
        return logs[0]
    best = max(logs, key=merit)
    notes.add(
        "messages of a second publisher of the same joints, or of another form, left out: {count}",
        sum(map(len, logs)) - len(best),
    )
    return best


def _side_by_side(parts: list[JointLog], notes: Notes) -> JointLog:
    """Join the columns of publishers that each have some of the joints, at the first's times."""
    time = parts[0].time
    step = typical_step(time) if len(time) > 1 else 0.0
    aligned = [parts[0].channels(), *(_at_times(part, time, step, notes) for part in parts[1:])]
    channels: dict[str, Any] = {
        name: np.hstack([values[name] for values in aligned])
        for name in CHANNELS
        if all(name in values for values in aligned)
    }
    joints = tuple(joint for part in parts for joint in part.joints)
    stated = all(part.unit_stated for part in parts)
    log = JointLog(joints, time, **channels, received=parts[0].received, unit_stated=stated)
    incomplete = any_in_row(np.isnan(log.position))
    if incomplete.all():
        raise InputError(
            "the joints come from several publishers, whose times never meet; "
            "stamp their messages from one clock"
        )
    notes.add("samples without a position left out: {count}", incomplete.sum())
    return log.without(incomplete)


def _at_times(log: JointLog, time: Array, step: float, notes: Notes) -> dict[str, Array]:
    """The channels at `time`, and NaN where the log has no sample near."""
    stamps, first = np.unique(log.time, return_index=True)
    log = replace(log.rows(first), time=stamps)
    nearest = np.searchsorted((stamps[1:] + stamps[:-1]) / 2, time)
    distance = np.abs(stamps[nearest] - time)
    near = distance <= 0.1 * step
    paired = np.count_nonzero(near) >= 0.9 * min(len(log), len(time)) or len(log) < 2
    if paired:
        channels = log.rows(nearest).channels()
    else:
        notes.add("joints from several publishers were interpolated to the same times")
        near = (
            (distance <= 0.75 * typical_step(stamps)) & (stamps[0] <= time) & (time <= stamps[-1])
        )
        channels = {name: interpolate(stamps, x, time) for name, x in log.channels().items()}
    return {name: np.where(near[:, None], values, np.nan) for name, values in channels.items()}
