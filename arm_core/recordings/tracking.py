"""From the controller's `Tracking` messages to motions, for live agents and for bags alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.references import Reference, Samples, Waypoints
from arm_core.recordings.clock import evenly_spaced
from arm_core.recordings.source import JointLog, Notes, slices
from arm_core.tracking_message import VECTORS

# A demonstration that runs on is handed over in pieces, so that an agent's memory is bounded.
MAX_DEMONSTRATION_TICKS = 30_000
REFERENCE_JUMP = 1e-4


@dataclass(frozen=True, eq=False)
class Ticks:
    """The fields of `Tracking` messages, a row for each, with the task's joints as columns."""

    time: Array
    demonstration: Array
    position: Array
    velocity: Array
    reference_position: Array
    reference_velocity: Array
    reference_acceleration: Array
    torque: Array
    disturbance: Array

    @classmethod
    def of(cls, values: Mapping[str, Any], names: Sequence[str], joints: Sequence[str]) -> "Ticks":
        """Take `joints` from arrays whose columns are `names`."""
        if absent := [joint for joint in joints if joint not in names]:
            raise InputError(
                f"the controller tracks {', '.join(names)}, but not '{absent[0]}'; "
                "use the task that the controller ran"
            )
        same = tuple(names) == tuple(joints)
        columns: Any = slice(None) if same else [list(names).index(joint) for joint in joints]
        scalars = (np.asarray(values[name], dtype=float) for name in _SCALARS)
        vectors = (np.asarray(values[name], dtype=float)[:, columns] for name in VECTORS)
        return cls(*scalars, *vectors)

    def rows(self, index: Any) -> "Ticks":
        """The rows that a slice or a mask picks."""
        return Ticks(*(getattr(self, name)[index] for name in FIELDS))

    def reference(self) -> Reference:
        """What the controller tracked, on the same clock."""
        return LoggedReference(
            self.time, self.reference_position, self.reference_velocity, self.reference_acceleration
        )


FIELDS = tuple(field.name for field in fields(Ticks))
_SCALARS = FIELDS[:2]


class LoggedReference(Reference):
    """Quintic pieces through dense samples, made only where they are asked for."""

    def __init__(self, time: Array, position: Array, velocity: Array, acceleration: Array) -> None:
        self._time, self._samples = time, (position, velocity, acceleration)
        self.end = float(time[-1])

    def at(self, time: float | Array) -> Samples:
        time = np.clip(time, self._time[0], self._time[-1])
        after = self._time.searchsorted(np.ravel(time))
        rows = np.unique(np.clip(np.concatenate([[0], after - 1, after]), 0, None))
        return Waypoints(self._time[rows], *(x[rows] for x in self._samples)).at(time)

    def parameters(self) -> Array:
        return np.column_stack([self._time, *self._samples]).ravel()


def demonstrations(ticks: Ticks, notes: Notes) -> list[Motion]:
    """A motion for each numbered demonstration; several, if it has gaps."""
    motions = []
    for rows in slices(len(ticks.time), np.flatnonzero(np.diff(ticks.demonstration)) + 1):
        if number := int(ticks.demonstration[rows.start]):
            for first in range(rows.start, rows.stop, MAX_DEMONSTRATION_TICKS):
                piece = slice(first, min(first + MAX_DEMONSTRATION_TICKS, rows.stop))
                motions += stretches(ticks.rows(piece), notes, f"demonstration {number}")
    return motions


def stretches(ticks: Ticks, notes: Notes, label: str = "") -> list[Motion]:
    """Even motions between gaps, restarts and jumps of the reference.

    Their effort is torque + disturbance, which is what the model feels.
    """
    finite = np.all([np.isfinite(getattr(ticks, name)).all(axis=1) for name in VECTORS], axis=0)
    # Of two answers to one state, the arm was left with the later.
    usable = finite & np.isfinite(ticks.time) & (np.diff(ticks.time, append=np.inf) != 0)
    ticks = ticks if usable.all() else ticks.rows(usable)
    breaks = (np.diff(ticks.time) < 0) | _reference_jumps(ticks)
    motions = []
    for rows in slices(len(ticks.time), np.flatnonzero(breaks) + 1):
        piece = ticks.rows(rows)
        effort, reference = piece.torque + piece.disturbance, piece.reference()
        log = JointLog((), piece.time, piece.position, piece.velocity, effort)
        motions += [
            Motion(even.time, even.position, even.velocity, even.effort, reference, label)
            for even in evenly_spaced(log, notes, held=True)
        ]
    return motions


def _reference_jumps(ticks: Ticks) -> Any:
    """Whether the reference moves, from each row to the next, more than its derivatives explain."""
    step = np.diff(ticks.time)[:, None]
    q, v, a = ticks.reference_position, ticks.reference_velocity, ticks.reference_acceleration
    jumps = np.zeros(len(step), dtype=bool)
    for value, slope in ((q, v), (v, a)):
        miss = np.abs(np.diff(value, axis=0) - step * (slope[:-1] + slope[1:]) / 2)
        allowed = np.abs(step * np.diff(slope, axis=0)) + REFERENCE_JUMP + 1e3 * np.abs(step) ** 3
        jumps |= (miss > allowed).any(axis=1)
    return jumps


class Collector:
    """Gathers a live stream of messages into demonstrations.

    Attributes:
        rejected: How many messages were left out for other joints or arrays of the wrong length.
    """

    def __init__(self, joints: Sequence[str]) -> None:
        self.joints = tuple(joints)
        self.rejected = 0
        self._notes = Notes()
        self._messages: list[Any] = []

    def add(self, message: Any) -> list[Motion]:
        """Take one `Tracking` message, and return the motions that it completes."""
        finished = []
        if self._messages and (
            message.demonstration != self._messages[0].demonstration
            or message.name != self._messages[0].name
            or len(self._messages) == MAX_DEMONSTRATION_TICKS
        ):
            finished = self.flush()
        if message.demonstration:
            whole = all(len(getattr(message, name)) == len(message.name) for name in VECTORS)
            if whole and set(self.joints) <= set(message.name):
                self._messages.append(message)
            else:
                self.rejected += 1
        return finished

    def flush(self) -> list[Motion]:
        """Return the demonstration that is under way, as far as it has come."""
        messages, self._messages = self._messages, []
        if not messages:
            return []
        values = {name: [getattr(message, name) for message in messages] for name in FIELDS}
        return demonstrations(Ticks.of(values, messages[0].name, self.joints), self._notes)

    def take_notes(self) -> list[str]:
        """What was repaired in the motions returned since the last call."""
        notes, self._notes = self._notes, Notes()
        return list(notes)
