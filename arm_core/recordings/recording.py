"""Reading recordings as motions to learn from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.notes import Notes
from arm_core.recordings.opening import choose_topic, open_recording
from arm_core.recordings.ranges import Range
from arm_core.recordings.topic_reading import TopicReading

Paths = str | Path | Sequence[str | Path]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recordings:
    """Motions, and what was repaired or left out on the way to them."""

    motions: list[Motion]
    notes: list[str]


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
    files = [Path(paths)] if isinstance(paths, (str, Path)) else list(map(Path, paths))
    if not files:
        raise InputError("no recording is given; name a bag or a CSV file")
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


def _labelled(motions: list[Motion], path: Path, files: list[Path]) -> list[Motion]:
    """Name each motion by its file and, if that has several, by its number or its times."""
    name = str(path) if sum(file.name == path.name for file in files) > 1 else path.resolve().name
    if len(motions) == 1 and not motions[0].label:
        return [replace(motions[0], label=name)]
    return [
        replace(m, label=f"{name}, {m.label or f'{m.time[0]:.2f} to {m.time[-1]:.2f} s'}")
        for m in motions
    ]
