"""Tasks that come from a recording: its own robot, and a first task file."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from arm_core.errors import InputError
from arm_core.files import write_files
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.coupling import coupled_joints
from arm_core.model.task import DescriptionNeededError, Task
from arm_core.model.urdf import BUILT_IN
from arm_core.recordings.bag import Bag, is_bag
from arm_core.recordings.recording import Paths, as_files, open_recording
from arm_core.recordings.source import TRACKING, Notes, Source
from arm_core.task_file import load_task
from arm_core.topics import ROBOT_DESCRIPTION


def task_for_recordings(
    task: Task | str | Path, recordings: Paths, topic: str | None = None
) -> Task:
    """The task, or the one in that file; with `robot: robot_description`, on a bag's URDF.

    Args:
        topic: That of the joint states, whose namespace tells among several robots.
    """
    if isinstance(task, Task):
        return task
    with suppress(DescriptionNeededError):
        return load_task(task)
    for path in filter(is_bag, as_files(recordings)):
        with open_recording(path, Notes()) as source:
            urdf = _description(source, topic or "")
        if urdf:
            return load_task(task, urdf)
    raise InputError(
        f"{task}: robot: no recording holds a `{ROBOT_DESCRIPTION}` topic; give a URDF file"
    )


def write_starter_task(
    path: Path, source: Source, findings: dict[str, Any], robot: str | None, arm: Arm | None
) -> list[Path]:
    """Write a task that `learn` accepts, and return the files written.

    Args:
        findings: What `inspect` found.
        robot: A built-in name or a URDF. By default the bag's own description, which is then
            written beside the task as plain URDF; or else a placeholder.
        arm: That of `robot`.
    """
    topic = findings["topics"].get(findings["topic"], {})
    if "motions" not in topic:
        raise InputError(f"no task can be written: {findings['problems'][0]}")
    _refuse_existing(path)
    files: dict[Path, str] = {}
    joints, entry = topic["motion_joints"], '"arm.urdf"  # put the path of your URDF or xacro here'
    apart = False
    if urdf := None if robot else _description(source, findings["topic"]):
        with within(ROBOT_DESCRIPTION):
            arm = Arm(urdf)
        beside = (
            path.with_name(f"{path.name}.urdf")
            if path.suffix == ".urdf"
            else path.with_suffix(".urdf")
        )
        _refuse_existing(beside)
        files[beside], robot = urdf, str(beside)
    if arm and robot:
        joints = [joint for joint in arm.joints if joint in joints]
        if not joints:
            raise InputError(
                f"the robot's joints ({', '.join(arm.joints)}) are not among the recorded ones "
                f"({', '.join(topic['joints'])}); give this robot's URDF with --robot, "
                "or write a task with the recorded names under `columns: {joints: [...]}`"
            )
        columns = [arm.joints.index(joint) for joint in joints]
        apart = not coupled_joints(arm)[columns][:, columns].all()
        file = os.path.relpath(robot, path.parent)
        entry = _quoted(robot if robot in BUILT_IN else file)
    files[path] = "\n".join(
        [f"robot: {entry}", f"joints: {_quoted(joints)}", *_cost(topic, joints, apart)]
    )
    write_files(files)
    return list(files)


def _description(source: Source, topic: str) -> str | None:
    """A bag's URDF; of several, the one in the namespace of `topic`."""
    found = source.descriptions() if isinstance(source, Bag) else {}
    around = [space for space in found if f"/{topic.lstrip('/')}".startswith(f"{space}/")]
    if around:
        return found[max(around, key=len)]
    if len(set(found.values())) > 1:
        raise InputError(
            f"it describes several robots, in {', '.join(found)}; give this one's URDF file"
        )
    return next(iter(found.values()), None)


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists; choose another name with --write-task")


def _cost(topic: dict[str, Any], joints: list[str], apart: bool) -> list[str]:
    """Joints that are `apart` do not affect each other, and need one weight in common."""
    if topic["type"] != TRACKING:
        return ["# With no `cost` and `reference`, `learn` finds both from the demonstrations.", ""]
    end = dict(zip(topic["motion_joints"], topic["motions"][-1]["to"], strict=True))
    goal = [round(end[joint], 4) for joint in joints]
    return [
        "reference:",
        f"  goal: {_quoted(goal)}  # for `plan`; `learn` uses the recorded reference",
        "cost:  # `learn` finds the weights",
        "  - {feature: torque_error, shared: true}" if apart else "  - {feature: torque_error}",
        "  - {feature: position}",
        "  - {feature: velocity}",
        "",
    ]


def _quoted(value: Any) -> str:
    """JSON is YAML in which any name stays text."""
    return json.dumps(value, ensure_ascii=False)
