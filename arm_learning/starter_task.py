"""A first task file for a recording."""

import json
import os
from pathlib import Path
from typing import Any

from arm_core.errors import InputError
from arm_core.files import write_files
from arm_core.model.arm import Arm
from arm_core.model.coupling import coupled_joints
from arm_core.model.urdf import BUILT_IN
from arm_core.recordings.bags.reader import Bag
from arm_core.recordings.source import TRACKING, Source
from arm_core.topics import ROBOT_DESCRIPTION

# Motions that end this close together, in rad or m, are taken to share a goal.
SAME_GOAL = 0.1


def write_starter_task(
    path: Path, source: Source, findings: dict[str, Any], robot: str | None
) -> list[Path]:
    """Write a task that `learn` accepts, and return the files written.

    Args:
        findings: What `inspect` found.
        robot: A built-in name or a URDF. By default the bag's own description, which is then
            written beside the task; or else a placeholder.
    """
    topic = findings["topics"].get(findings["topic"], {})
    if "motions" not in topic:
        raise InputError(f"no task can be written: {findings['problems'][0]}")
    files: dict[Path, str] = {}
    joints, entry = topic["motion_joints"], '"arm.urdf"  # put the path of your URDF or xacro here'
    apart = False
    urdf = None if robot else _description(source)
    if robot or urdf:
        arm = Arm(urdf) if urdf else Arm.load(str(robot))
        joints = [joint for joint in arm.joints if joint in joints]
        if not joints:
            raise InputError(
                f"the robot's joints ({', '.join(arm.joints)}) are not among the recorded ones "
                f"({', '.join(topic['joints'])}); give this robot's URDF with --robot"
            )
        columns = [arm.joints.index(joint) for joint in joints]
        apart = not coupled_joints(arm)[columns][:, columns].all()
        if urdf:
            files[path.with_suffix(".urdf")] = urdf
        file = os.path.relpath(robot or path.with_suffix(".urdf"), path.parent)
        entry = _quoted(robot if robot in BUILT_IN else file)
    files[path] = "\n".join(
        [f"robot: {entry}", f"joints: {_quoted(joints)}", *_cost(topic, joints, apart)]
    )
    for file_path in files:
        if file_path.exists():
            raise InputError(f"{file_path} exists; choose another name with --write-task")
    write_files(files)
    return list(files)


def _cost(topic: dict[str, Any], joints: list[str], apart: bool) -> list[str]:
    """Joints that are `apart` do not affect each other, and need one weight in common."""
    columns = [topic["motion_joints"].index(joint) for joint in joints]
    ends = [[round(motion["to"][column], 4) for column in columns] for motion in topic["motions"]]
    tracked = topic["type"] == TRACKING
    if tracked:
        reference = f"goal: {_quoted(ends[-1])}  # for `plan`; `learn` uses the recorded reference"
    elif all(max(values) - min(values) <= SAME_GOAL for values in zip(*ends, strict=True)):
        reference = f"goal: unknown  # learned; give it if you know it: near {_quoted(ends[-1])}"
    else:
        reference = "goals: unknown  # one is learned for each motion"
    return [
        "reference:",
        f"  {reference}",
        "cost:  # `learn` finds the weights",
        "  - {feature: torque_error, shared: true}" if apart else "  - {feature: torque_error}",
        "  - {feature: position}",
        "  - {feature: velocity}",
        "",
    ]


def _description(source: Source) -> str | None:
    for name in source.topics:
        if isinstance(source, Bag) and name.rpartition("/")[2] == ROBOT_DESCRIPTION:
            return source.text(name)
    return None


def _quoted(value: Any) -> str:
    """JSON is YAML in which any name stays text."""
    return json.dumps(value, ensure_ascii=False)
