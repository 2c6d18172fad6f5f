"""Reading recordings as motions to learn from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from arm_io import tracking
from arm_io.bags.reader import Bag
from arm_io.cleaning.pipeline import TOO_SHORT, clean
from arm_io.cleaning.rests import cut_at_rests, cut_at_torque_jumps
from arm_io.notes import Notes
from arm_io.opening import choose_topic, open_recording
from arm_io.ranges import Range, select
from arm_io.source import TRACKING, Source
from arm_model.arm import Arm
from arm_model.errors import InputError
from arm_model.motion import Motion
from arm_model.references import Reference
from arm_model.task import Task

# Shorter scraps that cutting leaves behind say nothing about a cost.
FEWEST_ROWS = 4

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
    paths: Paths, task: Task, topic: str | None = None, ranges: Sequence[Range] | None = None
) -> Recordings:
    """Read, clean and cut bags and CSV files. Each note is also logged as a warning.

    Args:
        topic: Where a bag's joint states are; by default the controller's `tracking`, if it is
            there, and else the topic that has the task's joints.
        ranges: Times to keep of each recording, in place of cutting it at its rests.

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
                motions = topic_motions(
                    source, name, task.arm.joints, notes, task.arm, reference, ranges
                )
            for motion in _labelled(motions, path, files):
                known = motion.reference or (reference if own_goals else None)
                result.motions.append(replace(motion, reference=known))
        for note in notes:
            result.notes.append(f"{path}: {note}")
            _log.warning("%s", result.notes[-1])
    return result


def topic_motions(
    source: Source,
    topic: str,
    joints: Sequence[str],
    notes: Notes,
    arm: Arm | None = None,
    reference: Reference | None = None,
    ranges: Sequence[Range] | None = None,
) -> list[Motion]:
    """The motions on one topic. Without an arm, only what needs no model is checked."""
    if (ticks := _ticks(source, topic, joints)) is None:
        numbered = False
        motions = cut_at_torque_jumps(clean(source, topic, joints, notes, arm, reference), notes)
    else:
        numbered = bool(ticks.demonstration.any())
        motions = (tracking.demonstrations if numbered else tracking.stretches)(ticks, notes)
    if not motions:
        raise InputError(TOO_SHORT)
    if ranges:
        return _in_ranges(motions, ranges)
    if numbered:
        return motions
    moves = cut_at_rests(motions, notes) or motions
    return [move for move in moves if len(move.time) >= FEWEST_ROWS] or moves


def uncut_motions(source: Source, topic: str, arm: Arm, notes: Notes) -> list[Motion]:
    """All of a topic, its rests included, in evenly spaced stretches."""
    if (ticks := _ticks(source, topic, arm.joints)) is None:
        return clean(source, topic, arm.joints, notes, arm)
    if not (motions := tracking.stretches(ticks, notes)):
        raise InputError(TOO_SHORT)
    return motions


def read_run(path: str | Path, task: Task, rows: int = 20_000) -> Motion:
    """All that the controller did in a bag, thinned to at most `rows`, for display.

    Its effort is the commanded torque, and its reference includes the displacements.
    """
    with open_recording(Path(path), Notes()) as source:
        topic = choose_topic(source, task.arm.joints, None, Notes())
        if (ticks := _ticks(source, topic, task.arm.joints)) is None:
            raise InputError("it has no `tracking` topic; record a run of the controller")
    latest = np.maximum.accumulate(ticks.time)
    ticks = ticks.rows(np.flatnonzero(np.diff(latest, prepend=-np.inf) > 0))
    ticks = ticks.rows(slice(None, None, (len(ticks.time) - 1) // rows + 1))
    return Motion(
        ticks.time, ticks.position, ticks.velocity, ticks.torque, ticks.reference(), "whole run"
    )


def _ticks(source: Source, topic: str, joints: Sequence[str]) -> tracking.Ticks | None:
    if isinstance(source, Bag) and source.topics[topic].type == TRACKING:
        return source.ticks(topic, joints)
    return None


def _in_ranges(motions: list[Motion], ranges: Sequence[Range]) -> list[Motion]:
    chosen = []
    for start, end in ranges:
        if not (parts := select(motions, (start, end))):
            raise InputError(
                f"nothing lies in the range {start:g}:{end:g}; its motions run from "
                f"{motions[0].time[0]:g} to {motions[-1].time[-1]:g} s, as `inspect` lists them"
            )
        chosen += parts
    return chosen


def _labelled(motions: list[Motion], path: Path, files: list[Path]) -> list[Motion]:
    """Name each motion by its file and, if that has several, by its number or its times."""
    name = str(path) if sum(file.name == path.name for file in files) > 1 else path.resolve().name
    if len(motions) == 1 and not motions[0].label:
        return [replace(motions[0], label=name)]
    return [
        replace(m, label=f"{name}, {m.label or f'{m.time[0]:.2f} to {m.time[-1]:.2f} s'}")
        for m in motions
    ]
