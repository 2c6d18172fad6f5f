"""The nodes of the demo."""

import secrets
from argparse import Namespace as Options
from pathlib import Path

import numpy as np

from adp_controller.feasibility import check_task
from arm_core import inputs
from arm_core.errors import InputError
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

FEWEST_DEMONSTRATIONS = 10
# In rad. The policy is nearest to optimal for small errors, and in lockstep no late torque or noise
# calls for the controller's larger default.
LOCKSTEP_DISPLACEMENT = 0.005


def demo_namespace() -> str:
    """A namespace that no robot and no other demo has."""
    return f"arm_learning_demo_{secrets.token_hex(4)}"


def demo_nodes(options: Options) -> list[NodeSpec]:
    """Simulator, controller, agents, recorder, and the monitor that writes the result.

    Args:
        options: Values of `arguments.DEMO`.
    """
    realtime = options.realtime
    path = Path(options.task or install.config("demo.yaml")).resolve()
    task = load_task(path)
    with inputs.within(path):
        check_task(task, task.arm.torque_limit)
        if task.cost.weights[0] == 0:
            raise InputError("cost: the first weight is the unit of the others, so it cannot be 0")
        if task.integrator != "rk4":
            raise InputError("integrator: the demo's arm moves in continuous time; use rk4")
    out = output_folder(options.out, "demo_output")
    check_folder(out, [path])
    # The agents get the task's text without its weights, and not even its path.
    agents = agent_nodes(options, {"task_text": task_text(task.with_weights(None))}, Role.REQUIRED)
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
    monitor = {"task": str(path), "out": str(out), "demonstrations": demonstrations}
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


def _far_start(task: Task, seed: int) -> str:
    """At rest, and far from the reference: about 1.2 rad on two joints, and less on more."""
    arm, random = task.arm, np.random.default_rng(abs(seed))
    size = np.where(arm.prismatic, 0.2, 1.2 if arm.dof <= 2 else 0.5)
    error = size * random.choice([-1, 1], arm.dof) * random.uniform(0.8, 1, arm.dof)
    margin = np.minimum(0.2, 0.1 * (arm.upper_limit - arm.lower_limit))
    position = task.reference.at(0.0)[0] + error
    position = np.clip(position, arm.lower_limit + margin, arm.upper_limit - margin)
    return ",".join(map(str, [*position.tolist(), *[0.0] * arm.dof]))
