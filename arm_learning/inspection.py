"""What a recording holds and what is wrong with it, as data and as text."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from arm_core.errors import InputError
from arm_core.model.columns import Columns
from arm_core.model.motion import CHANNELS, Motion
from arm_core.model.task import Task
from arm_core.recordings.cleaning import Cleaning
from arm_core.recordings.consistency import TWO_TURNS
from arm_core.recordings.recording import TopicReading, choose_topic, cleaning_for, joint_topics
from arm_core.recordings.source import TRACKING, Notes, Source
from ioc_agents.people import find_demonstrations

FORMAT = 1
MOST_LISTED = 30


def inspect(source: Source, notes: Notes, task: Task | None, topic: str | None) -> dict[str, Any]:
    """The content of `inspect --json`. What would stop `learn` is listed under `problems`."""
    topics: dict[str, dict[str, Any]] = {
        name: {
            "type": found.type,
            "messages": found.messages,
            "rate": found.messages / source.duration if source.duration else None,
        }
        for name, found in sorted(source.topics.items())
    }
    problems, chosen = [], None
    from_people = bool(task and task.from_people)
    cleaning = cleaning_for(task, "none" if from_people else "torque") if task else None
    joints, recorded = (task.arm.joints, cleaning.columns.names) if task and cleaning else ((), ())
    try:
        chosen = choose_topic(source, joints, recorded, topic, notes)
    except InputError as error:
        if topic:
            raise
        problems.append(str(error))
    for name in [chosen] if topic and chosen else joint_topics(source):
        counts = source.joint_counts(name)
        topics[name]["joints"] = list(counts)
        needed = joints if source.topics[name].type == TRACKING else recorded
        if cleaning and set(needed) <= set(counts):
            reading = TopicReading(source, name, replace(cleaning, notes=Notes()))
        else:
            reading = TopicReading(source, name, Cleaning(Columns(_main_joints(counts)), Notes()))
        try:
            topics[name] |= _describe(reading, from_people)
        except InputError as error:
            problems.append(f"{name}: {error}")
        topics[name]["notes"] = list(reading.cleaning.notes)
    return {
        "format": FORMAT,
        "duration": source.duration,
        "topics": topics,
        "topic": chosen,
        "notes": list(notes),
        "problems": problems,
    }


def inspection_text(findings: dict[str, Any]) -> str:
    """The same for a terminal."""
    topics = findings["topics"]
    width = max(map(len, ["Topic", *topics]))
    lines = [f"{'Topic':{width}}  Messages  Rate (Hz)  Type"]
    for name, topic in topics.items():
        rate = f"{topic['rate']:.4g}" if topic["rate"] else "-"
        lines.append(f"{name:{width}}  {topic['messages']:8}  {rate:>9}  {topic['type']}")
    for name, topic in topics.items():
        if "joints" in topic:
            lines += ["", name + (" (`learn` uses this)" if name == findings["topic"] else "")]
            lines += [f"  {line}" for line in _topic_lines(topic)]
    remarks = [f"Note: {note}" for note in findings["notes"]]
    remarks += [f"Problem: {problem}" for problem in findings["problems"]]
    lines += ["", *remarks] if remarks else []
    return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)


def _main_joints(counts: dict[str, int]) -> tuple[str, ...]:
    """All but those of a much slower publisher, such as a gripper's."""
    return tuple(joint for joint, count in counts.items() if 2 * count >= max(counts.values()))


def _describe(reading: TopicReading, from_people: bool) -> dict[str, Any]:
    arm, joints = reading.cleaning.arm, reading.cleaning.columns.names
    if not joints:
        raise InputError("its messages have no joint positions; record a topic that has")
    if arm and from_people:
        stretches = reading.as_logged()
        motions = find_demonstrations(stretches)
    else:
        stretches, motions = reading.stretches, reading.motions()
    longest = max(stretches, key=lambda motion: len(motion.time))
    if arm is None and reading.ticks is None:
        _note_without_a_model(longest, joints, reading.cleaning.notes)
    return {
        "rate": 1 / longest.step,
        "start": min(float(stretch.time[0]) for stretch in stretches),
        "end": max(float(stretch.time[-1]) for stretch in stretches),
        "motion_joints": list(joints),
        "channels": [name for name in CHANNELS if getattr(longest, name) is not None],
        "gaps": [
            {"start": float(before.time[-1]), "end": float(after.time[0])}
            for before, after in pairwise(stretches)
            if after.time[0] - before.time[-1] > 1.5 * before.step
        ],
        "motions": [
            {
                "start": float(motion.time[0]),
                "end": float(motion.time[-1]),
                "samples": len(motion.time),
                "label": motion.label,
                "from": motion.position[0].tolist(),
                "to": motion.position[-1].tolist(),
            }
            for motion in motions
        ],
    }


def _note_without_a_model(motion: Motion, joints: tuple[str, ...], notes: Notes) -> None:
    size = np.abs(motion.position[:: len(motion.time) // 20_000 + 1]).max(axis=0)
    if size.max() > TWO_TURNS:
        notes.add(f"joint '{joints[size.argmax()]}' reaches {size.max():.4g}: a wheel, or degrees?")
    if motion.effort is not None:
        notes.add("give --task, with a cost, to check the effort against the dynamics")


def _topic_lines(topic: dict[str, Any]) -> list[str]:
    lines = [f"Joints: {', '.join(topic['joints'])}"]
    if "motions" in topic:
        channels = ", ".join(topic["channels"]).capitalize()
        lines.append(f"{channels} from {topic['start']:.3f} to {topic['end']:.3f} s")
        for kind in ("gaps", "motions"):
            lines.append(f"{kind.capitalize()}: {len(topic[kind]) or 'none'}")
            for span in topic[kind][:MOST_LISTED]:
                more = f"  {span['samples']} samples  {span['label']}" if "label" in span else ""
                lines.append(f"  {span['start']:.3f}:{span['end']:.3f}{more}".rstrip())
            if len(topic[kind]) > MOST_LISTED:
                lines.append("  ... (--json lists all)")
    return [*lines, *(f"Note: {note}" for note in topic["notes"])]
