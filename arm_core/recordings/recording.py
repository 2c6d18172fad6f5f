"""Reading recordings: opening one, choosing its topic, and cleaning and cutting it into motions."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.columns import Columns, parse_columns
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings import cutting, tracking
from arm_core.recordings.bag import Bag, is_bag
from arm_core.recordings.cleaning import Cleaning
from arm_core.recordings.clock import LONGEST_HOLE
from arm_core.recordings.cutting import Range as Range
from arm_core.recordings.cutting import parse_range as parse_range
from arm_core.recordings.motion_csv import Table
from arm_core.recordings.source import JOINT_STATE, TRACKING, JointLog, Notes, Source
from arm_core.topics import JOINT_STATES

Paths = str | Path | Sequence[str | Path]

# Shorter scraps that cutting leaves behind say nothing about a cost.
FEWEST_ROWS = 4
# A person's demonstration counts only as a whole, so dropouts of this many seconds are filled in.
LONGEST_DROPOUT = 0.5

_log = logging.getLogger(__name__)


@dataclass
class Recordings:
    """Motions, and what was repaired or left out on the way to them.

    Attributes:
        currents: Whether an effort's declared unit is no torque, such as amperes.
        ticks: Whether they are our controller's, whose velocities have no `velocity_lag` left.
    """

    motions: list[Motion]
    notes: list[str]
    currents: bool = False
    ticks: bool = False


def read_motions(
    paths: Paths, task: Task, topic: str | None = None, ranges: Sequence[Range] | None = None
) -> list[Motion]:
    """The motions of `read_recordings`."""
    return read_recordings(paths, task, topic, ranges).motions


def read_recordings(
    paths: Paths,
    task: Task,
    topic: str | None = None,
    ranges: Sequence[Range] | None = None,
    use_effort: bool = True,
) -> Recordings:
    """Read, clean and cut bags and CSV files. Each note is also logged as a warning.

    Args:
        topic: Where a bag's joint states are; by default the controller's `tracking`, if it is
            there, and else the topic that has the task's joints.
        ranges: (start, end) seconds to keep of each recording, in place of cutting at its rests.
        use_effort: False leaves out the effort of joint states, such as a motor current.

    Returns:
        Evenly spaced motions at the recording's full rate.
    """
    files = as_files(paths)
    own_goals = task.goal_per_motion and len(task.references) == len(files) and not ranges

    def motions(reading: TopicReading, index: int) -> list[Motion]:
        if not own_goals:
            return reading.motions(ranges)
        goal = reading.cleaning.reference = task.references[index]
        return [replace(m, reference=m.reference or goal) for m in reading.motions()]

    cleaning = cleaning_for(task, "torque" if use_effort else "none")
    return _read(files, cleaning, topic, motions, repeats=own_goals)


def read_stretches(
    paths: Paths,
    task: Task | Arm,
    topic: str | None = None,
    ranges: Sequence[Range] | None = None,
    use_effort: bool = True,
) -> Recordings:
    """Read and clean recordings, and cut them only at gaps and jumps: rests stay.

    The effort is as logged, motor currents included, and is not set against the arm's dynamics.
    Of our controller's `tracking` it is the commanded torque. Arguments as in `read_recordings`.
    """

    def motions(reading: TopicReading, _: int) -> list[Motion]:
        return cutting.select(reading.as_logged(), ranges) if ranges else reading.as_logged()

    return _read(
        as_files(paths), cleaning_for(task, "as logged" if use_effort else "none"), topic, motions
    )


def clean_rows(
    arm: Arm,
    time: ArrayLike,
    position: ArrayLike,
    velocity: ArrayLike | None = None,
    effort: ArrayLike | None = None,
    received: ArrayLike | None = None,
    bridge: float | None = None,
) -> Recordings:
    """Clean rows in memory as `read_stretches` cleans a file, on their own clock. Logs nothing.

    Args:
        time: (N,) stamps in seconds.
        position: (N, n) in rad or m, in the order of `arm.joints`; likewise the next two.
        received: (N,) seconds at which the rows arrived, for stamps that are zero or frozen.
        bridge: Seconds without a sample that are filled in; by default as many as for a person
            where there is no effort.
    """
    given = (time, position, velocity, effort, received)
    t, q, v, u, arrival = (None if x is None else np.array(x, dtype=float) for x in given)
    if t is None or q is None or len(t) < 2:
        return Recordings([], [])
    log = JointLog(arm.joints, t, q, v, u, arrival, _si_units(arm))
    bridge = bridge or (LONGEST_DROPOUT if u is None else LONGEST_HOLE)
    cleaning = replace(cleaning_for(arm, "as logged"), bridge=bridge, keep_clock=True)
    return Recordings(cleaning.stretches([log]), list(cleaning.notes))


def cleaning_for(task: Task | Arm, effort: str) -> Cleaning:
    """How a task's recordings are cleaned, with new notes. `effort` is as in `Cleaning`."""
    if isinstance(task, Arm):
        return Cleaning(parse_columns(None, task), Notes(), task, effort=effort)
    columns = parse_columns(task.entries.get("columns"), task.arm)
    reference = task.references[0] if len(task.references) == 1 else None
    bridge = LONGEST_DROPOUT if task.from_people and effort == "none" else LONGEST_HOLE
    return Cleaning(columns, Notes(), task.arm, reference, effort, bridge)


def as_files(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    files = [Path(paths)] if isinstance(paths, (str, Path)) else list(map(Path, paths))
    if not files:
        raise InputError("no recording is given; name a bag or a CSV file")
    return files


@dataclass(eq=False)
class TopicReading:
    """One topic of an open recording, read on first use."""

    source: Source
    topic: str
    cleaning: Cleaning

    @cached_property
    def ticks(self) -> tracking.Ticks | None:
        """The messages, if this is our controller's topic."""
        if isinstance(self.source, Bag) and self.source.topics[self.topic].type == TRACKING:
            arm = self.cleaning.arm
            return self.source.ticks(self.topic, arm.joints if arm else self.cleaning.columns.names)
        return None

    @cached_property
    def stretches(self) -> list[Motion]:
        """Everything between gaps and jumps, evenly spaced, rests included."""
        if self.ticks is not None:
            return _some(tracking.stretches(self.ticks, self.cleaning.notes))
        names = self.cleaning.columns.names
        return _some(self.cleaning.stretches(self.source.joint_logs(self.topic, names)))

    def as_logged(self) -> list[Motion]:
        """The same, but with the controller's ticks taken as plain joint states."""
        if (ticks := self.ticks) is None or (arm := self.cleaning.arm) is None:
            return self.stretches
        log = JointLog(arm.joints, ticks.time, ticks.position, ticks.velocity, ticks.torque)
        plain = replace(self.cleaning, columns=parse_columns(None, arm))
        return _some(plain.stretches([replace(log, units=_si_units(arm))]))

    def motions(self, ranges: Sequence[Range] | None = None) -> list[Motion]:
        """The numbered demonstrations, or else the moves between rests; or what is in `ranges`."""
        arm, notes = self.cleaning.arm, self.cleaning.notes
        if self.ticks is not None and self.ticks.demonstration.any():
            numbered = _some(tracking.demonstrations(self.ticks, notes))
            return cutting.select(numbered, ranges) if ranges else numbered
        if ranges:
            moves = cutting.select(self.stretches, ranges)
        else:
            moves = cutting.cut_at_rests(self.stretches, notes) or self.stretches
        if self.ticks is None:
            moves = cutting.cut_at_limits(moves, arm, notes) if arm else moves
            moves = cutting.cut_at_torque_jumps(moves, notes)
        return [move for move in moves if len(move.time) >= FEWEST_ROWS] or moves


def _read(
    files: list[Path],
    cleaning: Cleaning,
    topic: str | None,
    motions_of: Callable[[TopicReading, int], list[Motion]],
    repeats: bool = False,
) -> Recordings:
    """Label the motions and the notes of each file. Unless it `repeats`, a file counts once."""
    assert cleaning.arm
    result, seen, names = Recordings([], []), set(), Counter(file.name for file in files)
    for index, path in enumerate(files):
        notes = Notes()
        if (real := os.path.realpath(path)) in seen and not repeats:
            notes.add("it is given twice, and counts once")
        else:
            seen.add(real)
            with open_recording(path, notes, cleaning.columns) as source:
                name = choose_topic(
                    source, cleaning.arm.joints, cleaning.columns.names, topic, notes
                )
                reading = TopicReading(source, name, replace(cleaning, notes=notes))
                motions = motions_of(reading, index)
                result.ticks |= reading.ticks is not None
            result.currents |= reading.cleaning.currents
            result.motions += _labelled(
                motions, str(path) if names[path.name] > 1 else Path(real).name
            )
        for note in notes:
            result.notes.append(f"{path}: {note}")
            _log.warning("%s", result.notes[-1])
    return result


def _labelled(motions: list[Motion], name: str) -> list[Motion]:
    """Name each motion by its file and, if that has several, by its number or its times."""
    if len(motions) == 1 and not motions[0].label:
        return [replace(motions[0], label=name)]
    return [
        replace(m, label=f"{name}, {m.label or f'{m.time[0]:.2f} to {m.time[-1]:.2f} s'}")
        for m in motions
    ]


def _si_units(arm: Arm) -> dict[tuple[str, str], str]:
    return {
        ("position", j): "m" if slides else "rad"
        for j, slides in zip(arm.joints, arm.prismatic, strict=True)
    }


def _some(motions: list[Motion]) -> list[Motion]:
    if not motions:
        raise InputError(
            "it has no two samples in a row; record a longer motion, with a time for each sample"
        )
    return motions


@contextmanager
def open_recording(path: Path, notes: Notes, columns: Columns | None = None) -> Iterator[Source]:
    """A bag or a CSV file. Errors raised while it is open get its name."""
    with within(path), ExitStack() as cleanup:
        try:
            path = _recording_at(path)
            if path.exists() and not (path.is_dir() or path.is_file()):
                raise InputError("it is a pipe or a device; save the recording as a file first")
            yield (
                Bag(path, notes, cleanup)
                if is_bag(path)
                else Table(path, notes, columns or Columns())
            )
        except BrokenPipeError:  # of the caller's own output
            raise
        except OSError as error:
            raise InputError(f"cannot read it ({error.strerror}); check the path") from error


def _recording_at(path: Path) -> Path:
    """A bag may be named by its metadata.yaml, or by the folder of the run that recorded it."""
    if path.name == "metadata.yaml" and path.is_file():
        return path.parent
    inner = (path / "bag" / "metadata.yaml").is_file() and not (path / "metadata.yaml").exists()
    return path / "bag" if inner else path


def joint_topics(source: Source) -> list[str]:
    """The topics that have joint states."""
    kinds = (TRACKING, JOINT_STATE)
    return [name for name, topic in source.topics.items() if topic.type in kinds and topic.messages]


def choose_topic(
    source: Source, joints: Sequence[str], recorded: Sequence[str], wanted: str | None, notes: Notes
) -> str:
    """The topic that `wanted` names, with or without its namespace; or else the best one.

    Our controller's `tracking` comes first, then a topic called `joint_states`, then any other.

    Args:
        joints: The task's names, which `tracking` has.
        recorded: Their names on other topics.
    """
    names = joint_topics(source)
    if not names:
        held = ", ".join(f"{name} ({t.messages})" for name, t in list(source.topics.items())[:20])
        raise InputError(
            f"it has no joint states among its topics: {held or 'none'}; "
            "record the robot's sensor_msgs/JointState topic, or give rows under the CSV header"
        )
    if wanted and (isinstance(source, Bag) or len(names) > 1):
        full = f"/{wanted.lstrip('/')}"
        exact = [name for name in names if f"/{name.lstrip('/')}" == full]
        if not (matching := exact or [name for name in names if name.endswith(full)]):
            raise UnknownNameError("topic of joint states", wanted, names)
        names = matching
    needed = {name: joints if source.topics[name].type == TRACKING else recorded for name in names}
    present = {name: source.joint_counts(name, needed[name]) for name in names}
    lacking = {name: [j for j in needed[name] if j not in present[name]] for name in names}
    nearest = min(names, key=lambda name: len(lacking[name]))
    if lacking[nearest]:
        raise InputError(
            f"it has no position of joint '{lacking[nearest][0]}', only of: "
            f"{', '.join(list(present[nearest])[:50]) or 'none'}; use this robot's URDF, and "
            "list the recorded joints under `joints` in the task, or give their other names "
            "under `columns: {joints: [...]}`"
        )
    return _best([name for name in names if not lacking[name]], source, notes)


def _best(names: list[str], source: Source, notes: Notes) -> str:
    def rank(name: str) -> tuple[bool, bool]:
        return source.topics[name].type == TRACKING, name.rpartition("/")[2] == JOINT_STATES

    top = max(map(rank, names))
    best, *others = sorted(
        (name for name in names if rank(name) == top), key=lambda n: -source.topics[n].messages
    )
    if others:
        # A much slower topic is a copy for displays, as Franka's driver publishes one.
        if 2 * source.topics[others[0]].messages > source.topics[best].messages:
            raise InputError(
                f"{best} and {others[0]} both have the task's joints; choose one with --topic"
            )
        notes.add(f"{best} is used, the fastest of the topics that have the task's joints")
    return best
