"""What a recording holds and what is wrong with it, as data and as text."""

from itertools import pairwise
from typing import Any

import numpy as np

from arm_core.errors import InputError
from arm_core.model.motion import CHANNELS, Motion
from arm_core.model.task import Task
from arm_core.recordings.cleaning.units import TWO_TURNS
from arm_core.recordings.notes import Notes
from arm_core.recordings.opening import choose_topic, joint_topics
from arm_core.recordings.source import Source
from arm_core.recordings.topic_reading import TopicReading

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
    try:
        chosen = choose_topic(source, task.arm.joints if task else (), topic, notes)
    except InputError as error:
        if topic:
            raise
        problems.append(str(error))
    for name in [chosen] if topic and chosen else joint_topics(source):
        counts = source.joint_counts(name)
        topics[name]["joints"] = list(counts)
        reading = TopicReading(source, name, _main_joints(counts), Notes())
        if task and set(task.arm.joints) <= set(counts):
            reading.joints, reading.arm = task.arm.joints, task.arm
            reading.reference = task.references[0] if len(task.references) == 1 else None
        try:
            topics[name] |= _describe(reading)
        except InputError as error:
            problems.append(f"{name}: {error}")
        topics[name]["notes"] = list(reading.notes)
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


def _main_joints(counts: dict[str, int]) -> list[str]:
    """All but those of a much slower publisher, such as a gripper's."""
    return [joint for joint, count in counts.items() if 2 * count >= max(counts.values())]


def _describe(reading: TopicReading) -> dict[str, Any]:
    if not reading.joints:
        raise InputError("its messages have no joint positions; record a topic that has")
    stretches, motions = reading.stretches, reading.motions()
    longest = max(stretches, key=lambda motion: len(motion.time))
    if reading.arm is None and reading.ticks is None:
        _note_without_a_model(longest, reading)
    return {
        "rate": 1 / longest.step,
        "start": min(float(stretch.time[0]) for stretch in stretches),
        "end": max(float(stretch.time[-1]) for stretch in stretches),
        "motion_joints": list(reading.joints),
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


def _note_without_a_model(motion: Motion, reading: TopicReading) -> None:
    size = np.abs(motion.position[:: len(motion.time) // 20_000 + 1]).max(axis=0)
    if size.max() > TWO_TURNS:
        joint = reading.joints[size.argmax()]
        reading.notes.add(f"joint '{joint}' reaches {size.max():.4g}: a wheel, or degrees?")
    if motion.effort is not None:
        zero = not motion.effort[:-1].any()
        checks = "give --task to check the effort against the dynamics"
        reading.notes.add("the effort is zero throughout" if zero else checks)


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
