"""The nodes of the demo."""

import secrets
from argparse import Namespace as Options
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from adp_controller.feasibility import check_task
from arm_core import inputs, topics
from arm_core.errors import InputError
from arm_core.files import refuse_to_overwrite_recording
from arm_core.model.task import Task
from arm_core.ros import install
from arm_core.task_file import load_task, task_text
from arm_learning.saving import check_folder
from arm_learning.system.description import (
    NodeSpec,
    Role,
    agent_nodes,
    network_parameters,
    output_folder,
)
from arm_learning.system.teach import teacher_parameters

FEWEST_DEMONSTRATIONS = 10
GUIDED_DEMONSTRATIONS = 5
# In rad. In lockstep no late torque or noise calls for the controller's larger default.
LOCKSTEP_DISPLACEMENT = 0.01
# Three steps of two joints give two equations, and the demo's six weights need five.
GLIMPSE = 3


def demo_namespace() -> str:
    """A namespace that no robot and no other demo has."""
    return f"arm_learning_demo_{secrets.token_hex(4)}"


def demo_nodes(options: Options) -> list[NodeSpec]:
    """Simulator, controller, agents, recorder, and the node that leads and writes the result.

    Args:
        options: Values of `arguments.DEMO`.
    """
    shipped = install.config("demo_teach.yaml" if options.teach else "demo.yaml")
    path = Path(options.task or shipped).resolve()
    task = load_task(path)
    with inputs.within(path):
        check_task(task, task.arm.torque_limit)
        if task.cost.weights[0] == 0:
            raise InputError("cost: the first weight is the unit of the others, so it cannot be 0")
        if task.integrator != "rk4":
            raise InputError("integrator: the demo's arm moves in continuous time; use rk4")
    nodes = (
        _teaching_nodes(options, path) if options.teach else _tracking_nodes(options, path, task)
    )
    if not options.namespace:
        return nodes
    # A namespace that the user chose may be a robot's, so nothing that moves one keeps its name.
    moved = {topic: f"simulated/{topic}" for topic in (topics.COMMANDS, topics.JOINT_TRAJECTORY)}
    return [replace(node, remappings=moved) for node in nodes]


def _tracking_nodes(options: Options, path: Path, task: Task) -> list[NodeSpec]:
    realtime = options.realtime
    out = output_folder(options.out, "demo_output")
    check_folder(out, [path])
    # Only exact data of an arm that is slow enough for the glimpse's steps can spare the rest.
    seen: dict[str, Any] = {"glimpse": 0 if realtime or options.task else GLIMPSE}
    # The agents get the task's text without its weights, and not even its path.
    blind = {"task_text": task_text(task.with_weights(None)), **seen}
    agents = agent_nodes(options, blind, Role.REQUIRED)
    demonstrations = options.agents * -(-FEWEST_DEMONSTRATIONS // options.agents)
    simulator = {"task": str(path), "start": _far_start(task, options.seed), "realtime": realtime}
    controller = {
        "task": str(path),
        "simulator": "realtime" if realtime else "lockstep",
        "excitation": demonstrations,
        "seed": options.seed,
        "listeners": len(agents) + 2,
    }
    if not realtime:
        controller["displacement"] = LOCKSTEP_DISPLACEMENT
    monitor = {"task": str(path), "out": str(out), "demonstrations": demonstrations, **seen}
    return [
        NodeSpec("controller", "adp_controller", controller),
        NodeSpec("simulator", "arm_sim", {**simulator, "listeners": 2}),
        *agents,
        NodeSpec(
            "recorder",
            "recorder",
            {"out": str(out / "bag"), "agents": options.agents},
            exit_stage=1,
        ),
        NodeSpec(
            "monitor", "demo_monitor", {**monitor, **network_parameters(options)}, Role.LEADING
        ),
    ]


def _teaching_nodes(options: Options, task: Path) -> list[NodeSpec]:
    teacher = teacher_parameters(options, task, "demo_output")
    out = Path(teacher["out"])
    refuse_to_overwrite_recording(out / "plan.csv")
    simulator = {"task": str(task), "realtime": options.realtime, "listeners": 2}
    simulator |= {"guided": GUIDED_DEMONSTRATIONS, "seed": abs(options.seed)}
    pace = "realtime" if options.realtime else "lockstep"
    # The recorder leaves the ticks alone, so that `learn` takes the bag for a person's.
    recorder = {
        "out": str(out / "bag"),
        "topics": f"{topics.JOINT_STATES},{topics.ROBOT_DESCRIPTION}",
    }
    return [
        NodeSpec(
            "controller", "adp_controller", {"task": str(task), "simulator": pace, "listeners": 1}
        ),
        NodeSpec("simulator", "arm_sim", simulator),
        NodeSpec("recorder", "recorder", recorder, exit_stage=1),
        NodeSpec("teacher", "demo_teacher", teacher, Role.LEADING),
    ]


def _far_start(task: Task, seed: int) -> str:
    """At rest, and far from the reference: about 1.2 rad on two joints, and less on more."""
    arm, random = task.arm, np.random.default_rng(abs(seed))
    size = np.where(arm.prismatic, 0.2, 1.2 if arm.dof <= 2 else 0.5)
    error = size * random.choice([-1, 1], arm.dof) * random.uniform(0.8, 1, arm.dof)
    margin = np.minimum(0.2, 0.1 * (arm.upper_limit - arm.lower_limit))
    position = task.reference.at(0.0)[0] + error
    position = np.clip(position, arm.lower_limit + margin, arm.upper_limit - margin)
    return ",".join(map(str, [*position.tolist(), *[0.0] * arm.dof]))
