"""Reading recordings as motions to learn from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.bags.reader import Bag
from arm_core.recordings.cleaning.pipeline import clean
from arm_core.recordings.joint_log import JointLog
from arm_core.recordings.notes import Notes
from arm_core.recordings.opening import choose_topic, open_recording
from arm_core.recordings.ranges import Range as Range
from arm_core.recordings.ranges import parse_range as parse_range
from arm_core.recordings.ranges import select
from arm_core.recordings.topic_reading import TopicReading
from arm_core.topics import ROBOT_DESCRIPTION

Paths = str | Path | Sequence[str | Path]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recordings:
    """Motions, and what was repaired or left out on the way to them.

    Attributes:
        currents: Whether an effort's declared unit is no torque, such as amperes.
    """

    motions: list[Motion]
    notes: list[str]
    currents: bool = False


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
        ranges: Times to keep of each recording, in place of cutting it at its rests.
        use_effort: False leaves out the effort of joint states, such as a motor current.

    Returns:
        Evenly spaced motions at the recording's full rate.
    """
    files = as_files(paths)
    own_goals = task.goal_per_motion and len(task.references) == len(files) and not ranges
    shared = task.references[0] if len(task.references) == 1 else None
    result, seen = Recordings([], []), set()
    for index, path in enumerate(files):
        notes = Notes()
        if path.resolve() in seen and not own_goals:
            notes.add("it is given twice, and counts once")
        else:
            seen.add(path.resolve())
            reference = task.references[index] if own_goals else shared
            with open_recording(path, notes, task.arm.joints) as source:
                name = choose_topic(source, task.arm.joints, topic, notes)
                reading = TopicReading(
                    source, name, task.arm.joints, notes, task.arm, reference, use_effort
                )
                motions = reading.motions(ranges)
            for motion in _labelled(motions, path, files):
                known = motion.reference or (reference if own_goals else None)
                result.motions.append(replace(motion, reference=known))
        for note in notes:
            result.notes.append(f"{path}: {note}")
            _log.warning("%s", result.notes[-1])
    return result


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
    files, arm = as_files(paths), task.arm if isinstance(task, Task) else task
    result, seen = Recordings([], []), set()
    for path in files:
        notes = Notes()
        if path.resolve() in seen:
            notes.add("it is given twice, and counts once")
        else:
            seen.add(path.resolve())
            with open_recording(path, notes, arm.joints) as source:
                name = choose_topic(source, arm.joints, topic, notes)
                if (t := TopicReading(source, name, arm.joints, notes).ticks) is not None:
                    logs = [JointLog(arm.joints, t.time, t.position, t.velocity, t.torque)]
                else:
                    logs = source.joint_logs(name, arm.joints)
                motions = clean(logs, arm.joints, notes, arm, None, use_effort, as_logged=True)
                if not motions:
                    raise InputError("it has no two samples in a row; record a longer motion")
                motions = select(motions, ranges) if ranges else motions
            result.motions.extend(_labelled(motions, path, files))
        for note in notes:
            result.notes.append(f"{path}: {note}")
            _log.warning("%s", result.notes[-1])
    return result


def clean_rows(
    arm: Arm,
    time: ArrayLike,
    position: ArrayLike,
    velocity: ArrayLike | None = None,
    effort: ArrayLike | None = None,
    received: ArrayLike | None = None,
) -> Recordings:
    """Clean rows in memory as `read_stretches` cleans a file. Nothing is logged.

    Args:
        time: (N,) stamps in seconds.
        position: (N, n) in rad or m, in the order of `arm.joints`; likewise the next two.
        received: (N,) seconds at which the rows arrived, for stamps that are zero or frozen.
    """
    given = (time, position, velocity, effort, received)
    t, q, v, u, arrival = (None if x is None else np.array(x, dtype=float) for x in given)
    if t is None or q is None or len(t) < 2:
        return Recordings([], [])
    notes, log = Notes(), JointLog(arm.joints, t, q, v, u, arrival, unit_stated=True)
    return Recordings(clean([log], arm.joints, notes, arm, as_logged=True), list(notes))


def robot_description(source: object) -> str | None:
    """The URDF in a bag, if it has one."""
    if isinstance(source, Bag):
        for name in source.topics:
            if name.rpartition("/")[2] == ROBOT_DESCRIPTION:
                return source.text(name)
    return None


def as_files(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    files = [Path(paths)] if isinstance(paths, (str, Path)) else list(map(Path, paths))
    if not files:
        raise InputError("no recording is given; name a bag or a CSV file")
    return files


def _labelled(motions: list[Motion], path: Path, files: list[Path]) -> list[Motion]:
    """Name each motion by its file and, if that has several, by its number or its times."""
    name = str(path) if sum(file.name == path.name for file in files) > 1 else path.resolve().name
    if len(motions) == 1 and not motions[0].label:
        return [replace(motions[0], label=name)]
    return [
        replace(m, label=f"{name}, {m.label or f'{m.time[0]:.2f} to {m.time[-1]:.2f} s'}")
        for m in motions
    ]
