"""From joint states as they were logged to evenly spaced stretches in SI units.

Three models do all repairs: what the recording and the task declare, one clock (`clock.py`), and
one robust smoother, the running median, which tells corrupt rows from jumps and from motion.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.columns import CURRENTS, DEGREE, UNITS, Columns, known_unit
from arm_core.model.motion import CHANNELS, Motion
from arm_core.model.noise import jumps, large_steps, outliers, short_way, sure_noise
from arm_core.model.references import Reference
from arm_core.recordings import clock, consistency
from arm_core.recordings.source import JointLog, Notes, any_in_row, slices

# Anything larger is damage, or a driver's way of saying that it has no value.
LARGEST_VALUE = 1e12
# A larger time is a date, which says nothing of when the reference began.
LATEST_PLAIN_TIME = 1e8
# With more holes than this, a channel is worth less than the rows that it would cost.
MOST_HOLES = 0.05
# In rad or m. A smaller error of one row is left to count as noise.
SMALLEST_JUMP = 0.02
# No arm leaves its path and comes back within this many seconds.
LONGEST_GLITCH = 0.15
# A joint that ends this near to another turn of its reference was wrapped.
ARRIVED = 0.5


@dataclass(eq=False)
class Cleaning:
    """How to clean one topic's logs. Without an arm, only what needs no model is checked.

    Attributes:
        columns: The joints' recorded names, and what the task declares.
        reference: What the arm is meant to track; it decides a wrapped joint's turn.
        effort: "torque" to set it against the dynamics, "as logged", or "none".
        bridge: Seconds without a sample that are filled in.
        keep_clock: Whether stamps stay as they are, rather than count from the first.
        currents: Set by `stretches` if the effort's declared unit is no torque.
    """

    columns: Columns
    notes: Notes
    arm: Arm | None = None
    reference: Reference | None = None
    effort: str = "torque"
    bridge: float = clock.LONGEST_HOLE
    keep_clock: bool = False
    currents: bool = field(default=False, init=False)

    def stretches(self, logs: Sequence[JointLog]) -> list[Motion]:
        """Everything between gaps and jumps, rests included. The logs' arrays may be changed."""
        arm, notes = self.arm, self.notes
        log, units = self._in_si_units(clock.in_order(self._gather(logs), notes))
        stamped = log.received is not None or np.median(log.time[:9]) > LATEST_PLAIN_TIME
        origin = float(np.quantile(log.time[:9], 0.5, method="lower")) if stamped else 0.0
        log = replace(log, time=log.time - origin, received=None)
        in_degrees = "deg" in units["position"] and not any(units["velocity"])
        if (
            arm
            and not all(units["position"])
            and consistency.is_in_degrees(log, arm, self.reference)
        ):
            notes.add("the angles only fit as degrees, and were converted to radians")
            scale = np.where(arm.prismatic | np.array(units["position"], bool), 1.0, DEGREE)
            log, in_degrees = (
                replace(log, position=log.position * scale),
                not any(units["velocity"]),
            )
        if arm and in_degrees and log.velocity is not None:
            log = replace(log, velocity=log.velocity * np.where(arm.prismatic, 1.0, DEGREE))

        log = self._without_corrupt_rows(log)
        pieces = _complete([self._unwrapped(piece) for piece in self._unbroken(log)], notes)
        del log
        even = [part for piece in pieces for part in clock.evenly_spaced(piece, notes, self.bridge)]
        if not even:
            return []
        if even[0].velocity is not None:
            even = consistency.checked_velocity(even, in_degrees, notes)
        if even[0].effort is not None and not any(s.channels()["effort"][:-1].any() for s in even):
            notes.add("the effort is zero throughout; it is not used")
            even = [replace(stretch, effort=None) for stretch in even]
        if arm:
            consistency.note_limits(max(even, key=len), arm, notes)
            if even[0].effort is not None and self.effort == "torque":
                even = consistency.checked_effort(even, arm, all(units["effort"]), notes)
        shift = origin if self.keep_clock else -even[0].time[0] * stamped
        return [
            Motion(s.time + shift, s.position, s.velocity, s.effort) for s in even if len(s) > 1
        ]

    @property
    def _angles(self) -> Mask | bool:
        return ~self.arm.prismatic if self.arm else True

    def _gather(self, logs: Sequence[JointLog]) -> JointLog:
        """One log of the rows that have a time and a position for each joint."""
        joints, notes = self.columns.names, self.notes
        unread: dict[str, Any] = {c: None for c, at in self.columns.places.items() if not at}
        unread |= {"effort": None} if self.effort == "none" else {}
        groups: dict[tuple[str, ...], list[JointLog]] = {}
        for log in logs:
            if ours := tuple(joint for joint in joints if joint in log.joints):
                log = replace(log, **unread).columns(ours)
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
            columns = (
                pair for log in logs for pair in zip(log.joints, log.position.T, strict=True)
            )
            seen = {joint for joint, position in columns if np.isfinite(position).any()}
            joint = min(needed, key=seen.__contains__)
            raise InputError(f"every position of joint '{joint}' is empty or NaN; record it again")
        parts = _timed(parts, notes)
        return _side_by_side(parts, notes).columns(joints) if parts[1:] else parts[0]

    def _in_si_units(self, log: JointLog) -> tuple[JointLog, dict[str, list[str]]]:
        """The log, and by channel each joint's unit as the file or else the task has it, or ""."""
        units: dict[str, list[str]] = {channel: [] for channel in CHANNELS}
        changed: dict[str, Any] = {}
        for channel, values in log.channels().items():
            for joint in log.joints:
                unit = log.units.get((channel, joint))
                with within(f"joint '{joint}'"):
                    unit = known_unit(channel, unit) if unit else self.columns.unit(channel, joint)
                units[channel].append("deg" if unit in ("degree", "°") else unit)
            scale = np.array([UNITS[channel].get(unit, 1.0) for unit in units[channel]])
            changed[channel] = values * scale if (scale != 1).any() else values
        self.currents = any(unit in CURRENTS for unit in units["effort"])
        if self.currents and self.effort == "torque":
            self.notes.add("by its unit the effort is no torque, so it is not used")
            changed["effort"] = None
        return replace(log, **changed), units

    def _without_corrupt_rows(self, log: JointLog) -> JointLog:
        """Drop rows that lie far off the running median: glitches, or a second publisher's."""
        if len(log) < 5 or not (step := clock.typical_step(log.time)):
            return log
        rows = np.arange(0, len(log) - 2, len(log) // 2000 + 1)
        one, two = (
            short_way(log.position[rows + k] - log.position[rows], self._angles) for k in (1, 2)
        )
        if (
            np.median(np.abs(one), axis=0) > SMALLEST_JUMP + 5 * np.median(np.abs(two), axis=0)
        ).any():
            raise InputError(
                "the positions leap back and forth from row to row, as when two publishers send "
                "the same joints; stop one of them (often joint_state_publisher) and record again"
            )
        half, count = int(np.clip(LONGEST_GLITCH / step, 2, min(10, (len(log) - 1) // 2))), len(log)
        for name in ("velocity", "effort"):
            if (values := getattr(log, name)) is not None:
                size = np.quantile(
                    np.nan_to_num(np.abs(values[:: len(log) // 2000 + 1])).max(axis=1), 0.9
                )
                log = log.without(outliers(values, 10 + 10 * size, half))
        least = SMALLEST_JUMP + 8 * sure_noise(log.position)
        log = log.without(outliers(log.position, least, half, self._angles, log.velocity, step))
        self.notes.add(
            "stray samples left out (glitches, or a second publisher): {count}", count - len(log)
        )
        return log

    def _unbroken(self, log: JointLog) -> list[JointLog]:
        """Split where time starts again, and where the arm cannot have come from the row before."""
        if len(log) < 3:
            return [log] * (len(log) - 1)
        step, waits = clock.typical_step(log.time), np.diff(log.time)
        restarts = np.flatnonzero(waits < -3 * step)
        pauses = np.flatnonzero(waits > max(20 * step, 20 * self.bridge))
        # What a slow arm covers in a hole that would be filled in is no reason to cut either.
        least = max(SMALLEST_JUMP, 0.5 * self.bridge) + 10 * sure_noise(log.position)
        rows = np.setdiff1d(jumps(log.position, least, 2, self._angles), [*restarts, *pauses])
        rows = rows.astype(int)
        # Measured velocities may explain a step, and so may the time that passed.
        q, wait, sides = log.position, np.maximum(waits[rows, None], step), (-1, 1)
        beside = (np.clip(rows + side, 0, len(log) - 2) for side in sides)
        speed = np.min([np.abs(q[k + 1] - q[k]) for k in beside], axis=0) / (step or np.inf)
        if log.velocity is not None:
            speed = np.fmax(speed, np.fmax(*np.abs([log.velocity[rows], log.velocity[rows + 1]])))
        reach = least + 2 * speed * wait + 5 * (wait - step) ** 2
        leaps = rows[(np.abs(short_way(q[rows + 1] - q[rows], self._angles)) > reach).any(axis=1)]
        late = int(np.count_nonzero(waits[leaps] >= 1.5 * step))
        self.notes.add("cut where time goes back: {count}", len(restarts))
        self.notes.add("cut at gaps in time: {count}", len(pauses) + late)
        self.notes.add("cut where the position jumps: {count}", len(leaps) - late)
        pieces = slices(len(log), np.concatenate([restarts, pauses, leaps]) + 1)
        return [log.rows(piece) for piece in pieces if piece.stop - piece.start > 1]

    def _unwrapped(self, log: JointLog) -> JointLog:
        """Undo the wrapping of an unbroken log's angles, onto the turn that fits the reference."""
        if (arm := self.arm) is None:
            return log
        position = log.position
        rows = large_steps(position, np.where(arm.prismatic, np.inf, math.pi))
        wraps = -np.round((position[rows + 1] - position[rows]) / math.tau) * ~arm.prismatic
        for joint in np.flatnonzero(wraps.any(axis=0) | arm.continuous):
            angle, wrapped = log.position[:, joint], wraps[:, joint].any()
            turns = np.concatenate([[0.0], np.cumsum(wraps[:, joint])])
            if self.reference is not None:
                error = angle[-1] + math.tau * turns[-1] - self.reference.at(log.time[-1])[0][joint]
                shift = -round(error / math.tau)
                # Without a wrap in sight an error past π is meant, unless the joint comes to the
                # reference's other turn.
                if wrapped or (abs(error + math.tau * shift) < ARRIVED and _within_a_turn(angle)):
                    turns += shift
            if turns.any():
                name = arm.joints[joint]
                self.notes.add(f"joint '{name}' was wrapped to one turn, and is unwrapped")
                position = position.copy() if position is log.position else position
                position[:, joint] += math.tau * np.repeat(
                    turns, np.diff([-1, *rows, len(log) - 1])
                )
        return replace(log, position=position)


def _within_a_turn(angle: Array) -> bool:
    low, high, slack = angle.min(), angle.max(), 0.01
    return bool(max(-low, high) <= math.pi + slack or (low >= -slack and high <= math.tau + slack))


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


def _timed(logs: list[JointLog], notes: Notes) -> list[JointLog]:
    """The same logs, timed by their stamps if those run, and else by their arrival."""
    untimed = [np.isnan(log.time) for log in logs]
    notes.add("samples without a time left out: {count}", sum(map(np.count_nonzero, untimed)))
    logs = [log.without(rows) for log, rows in zip(logs, untimed, strict=True)]
    if all(len(log) and clock.stamps_run(log) for log in logs):
        return logs
    arrived = [replace(log, time=log.received) for log in logs if log.received is not None]
    if len(arrived) < len(logs) or not all(len(a) and np.isfinite(a.time).all() for a in arrived):
        raise InputError(
            "the time column is empty or stands still; give each row its time in seconds, "
            "or the rows per second as `columns: {rate: 100}` in the task"
        )
    notes.add("the stamps are zero or stand still, so the times of arrival are used")
    return arrived


def _side_by_side(parts: list[JointLog], notes: Notes) -> JointLog:
    """Join the columns of publishers that each have some of the joints, at the first's times."""
    time = parts[0].time
    aligned = [parts[0].channels(), *(_at_times(part, time, notes) for part in parts[1:])]
    channels: dict[str, Any] = {
        name: np.hstack([values[name] for values in aligned])
        for name in CHANNELS
        if all(name in values for values in aligned)
    }
    joints = tuple(joint for part in parts for joint in part.joints)
    log = JointLog(joints, time, **channels, received=parts[0].received, units=parts[0].units)
    incomplete = any_in_row(np.isnan(log.position))
    if incomplete.all():
        raise InputError(
            "the joints come from several publishers, whose times never meet; "
            "stamp their messages from one clock"
        )
    notes.add("samples without a position left out: {count}", incomplete.sum())
    return log.without(incomplete)


def _at_times(log: JointLog, time: Array, notes: Notes) -> dict[str, Array]:
    """The channels at `time`, and NaN where the log has no sample near."""
    stamps, first = np.unique(log.time, return_index=True)
    log = log.rows(first)
    nearest = np.searchsorted((stamps[1:] + stamps[:-1]) / 2, time)
    distance = np.abs(stamps[nearest] - time)
    near = distance <= 0.1 * clock.typical_step(time)
    if np.count_nonzero(near) >= 0.9 * min(len(log), len(time)) or len(log) < 2:
        channels = log.rows(nearest).channels()
    else:
        notes.add("joints from several publishers were interpolated to the same times")
        inside = (stamps[0] <= time) & (time <= stamps[-1])
        near = inside & (distance <= 0.75 * clock.typical_step(stamps))
        channels = {name: clock.interpolate(stamps, x, time) for name, x in log.channels().items()}
    return {name: np.where(near[:, None], values, np.nan) for name, values in channels.items()}


def _complete(logs: list[JointLog], notes: Notes) -> list[JointLog]:
    """Give up a channel with many NaNs, or else the rows that have one.

    The effort of a log's last row acts on nothing, and may stay NaN.
    """
    for name in ("velocity", "effort"):
        if not logs or getattr(logs[0], name) is None:
            continue
        holes = [any_in_row(np.isnan(getattr(log, name))) for log in logs]
        for rows in holes if name == "effort" else ():
            rows[-1:] = False
        count, total = sum(map(np.count_nonzero, holes)), sum(map(len, logs))
        if count > MOST_HOLES * total:
            notes.add(f"the {name} is empty or NaN in {count} of {total} samples, and is not used")
            absent: dict[str, Any] = {name: None}
            logs = [replace(log, **absent) for log in logs]
        else:
            notes.add(f"samples with an empty or NaN {name} left out: {{count}}", count)
            logs = [log.without(rows) for log, rows in zip(logs, holes, strict=True)]
    return logs
