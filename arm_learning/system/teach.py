"""The nodes of `teach`."""

import contextlib
from pathlib import Path
from typing import Any

from adp_controller.profile import load_profile
from arm_core import topics
from arm_core.errors import InputError
from arm_core.model.task import DescriptionNeededError
from arm_core.task_file import load_task
from arm_learning.saving import check_folder
from arm_learning.system.description import (
    NodeSpec,
    Options,
    Role,
    floating_nodes,
    network_parameters,
    output_folder,
)
from ioc_agents.graph import make_graph


def teach_nodes(options: Options) -> list[NodeSpec]:
    """The teacher with its agents, and the recorder; with a profile, those that float the arm too.

    Args:
        options: Values of `arguments.TEACH`.
    """
    path = Path(options.task).resolve()
    with contextlib.suppress(DescriptionNeededError):  # then the nodes check it when it arrives
        load_task(path)
    if options.activate and not options.profile:
        raise InputError("activate: without a profile, `teach` only listens; give --profile")
    if options.topic and options.profile:
        raise InputError("topic: the profile's `states_topic` says where the states are")
    states = load_profile(options.profile).states_topic if options.profile else options.topic
    states = states or topics.JOINT_STATES
    teacher = teacher_parameters(options, path, "teach_output")
    teacher |= {"states_topic": states, "group": options.group, "keyboard": not options.profile}
    # Not the agents' topics: when the bag is played again, those would speak to the new agents.
    recorded = [states, topics.ROBOT_DESCRIPTION, *[topics.DIAGNOSTICS] * bool(options.profile)]
    recorder = {"out": str(Path(teacher["out"]) / "bag"), "topics": ",".join(recorded)}
    # A floating arm must not be stopped for the recorder's sake.
    role = Role.OPTIONAL if options.profile else Role.REQUIRED
    return [
        *(floating_nodes(options) if options.profile else ()),
        NodeSpec("recorder", "recorder", recorder, role, exit_stage=1),
        NodeSpec("teacher", "teacher", teacher, Role.LEADING, keyboard=not options.profile),
    ]


def teacher_parameters(options: Options, task: Path, parent: str) -> dict[str, Any]:
    """The teacher's task, folder and network, all checked before anybody guides the arm."""
    make_graph(options.graph, options.agents)
    out = output_folder(options.out, parent)
    check_folder(out, [task])
    return {"task": str(task), "out": str(out), **network_parameters(options)}
