"""Which nodes run, and with what parameters: once, for the commands and for the launch files."""

import contextlib
import enum
import secrets
import time
from argparse import Namespace as Options
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from adp_controller.feasibility import check_for_hardware, check_task
from adp_controller.profile import load_profile
from adp_controller.safety.limits import Limits
from arm_cli.results.files import check_folder
from arm_io import install
from arm_io.overwriting import refuse_to_overwrite_recording
from arm_io.task_file import load_task, task_text
from arm_model import inputs
from arm_model.errors import InputError
from arm_model.task import DescriptionNeededError, Task
from ioc_agents.graph import SHAPES, make_graph

# Seconds that a node has to exit. The guard may need most of them to bring the arm to rest.
EXIT_TIMEOUT = 15.0
# Beyond this, agents share processes: each costs 100 MB, and localhost discovery finds only 32.
MAX_AGENT_PROCESSES = 8
FEWEST_DEMONSTRATIONS = 10
# In rad. The policy is nearest to optimal for small errors, and in lockstep no late torque or noise
# calls for the controller's larger default.
LOCKSTEP_DISPLACEMENT = 0.005


class Role(enum.Enum):
    """What a node's exit means."""

    LEADING = "the run is over"
    REQUIRED = "the run has failed"
    OPTIONAL = "the others go on, since ending them would let go of the arm"


@dataclass(frozen=True)
class NodeSpec:
    """One process. Those of a lower `exit_stage` are stopped first."""

    label: str
    executable: str
    parameters: dict[str, Any]
    role: Role = Role.REQUIRED
    exit_stage: int = 0
    environment: dict[str, str] = field(default_factory=lambda: {"OPENBLAS_NUM_THREADS": "1"})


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
    out = _output_folder(options.out, "demo_output")
    check_folder(out, [path])
    # The agents get the task's text without its weights, and not even its path.
    agents = _agents(options, {"task_text": task_text(task.with_weights(None))}, Role.REQUIRED)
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
        NodeSpec("monitor", "demo_monitor", {**monitor, **_network(options)}, Role.LEADING),
    ]


def hardware_nodes(options: Options) -> list[NodeSpec]:
    """Controller, guard, agents, recorder and console, on the topics of a profile's driver.

    Args:
        options: Values of `arguments.HARDWARE`.
    """
    driver = load_profile(options.profile)
    path = Path(options.task).resolve()
    with contextlib.suppress(DescriptionNeededError):  # then the nodes check it when it arrives
        task = load_task(path)
        limits = Limits.of(task.arm, driver)
        with inputs.within(path):
            check_for_hardware(task, limits)
    out = _output_folder(options.out, "hardware_output")
    shared = {
        "task": str(path),
        "profile": options.profile,
        "use_sim_time": options.use_sim_time or driver.use_sim_time,
    }
    agents = _agents(options, {"task": str(path)}, Role.OPTIONAL) if options.agents else []
    controller = {
        "law": options.law,
        "excitation": options.excitation,
        "seed": options.seed,
        "activate": options.activate,
        "listeners": len(agents) + 1,
    }
    recorder = {
        "out": str(out / "bag"),
        "agents": options.agents,
        "extra_topics": f"{driver.states_topic},{driver.commands_topic}",
    }
    console = {"agents": options.agents, "profile": options.profile}
    return [
        NodeSpec("controller", "adp_controller", {**shared, **controller}, Role.OPTIONAL),
        NodeSpec("guard", "guard", shared, Role.OPTIONAL),
        *agents,
        NodeSpec("recorder", "recorder", recorder, Role.OPTIONAL, exit_stage=1),
        NodeSpec("console", "console", console, Role.OPTIONAL, exit_stage=1),
    ]


def _network(options: Options) -> dict[str, Any]:
    graph = options.graph if options.graph.lower() in SHAPES else str(Path(options.graph).resolve())
    return {"agents": options.agents, "graph": graph}


def _agents(options: Options, task: dict[str, str], role: Role) -> list[NodeSpec]:
    make_graph(options.graph, options.agents)
    groups = np.array_split(range(options.agents), min(options.agents, MAX_AGENT_PROCESSES))
    shared = {**task, **_network(options)}
    return [
        NodeSpec(
            f"agent_{ids[0]}", "ioc_agents", {**shared, "id": int(ids[0]), "hosted": len(ids)}, role
        )
        for ids in groups
    ]


def _output_folder(given: str, parent: str) -> Path:
    fresh = Path(parent) / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    out = Path(given or fresh).resolve()
    refuse_to_overwrite_recording(out / "bag")
    return out


def _far_start(task: Task, seed: int) -> str:
    """At rest, and far from the reference: about 1.2 rad on two joints, and less on more."""
    arm, random = task.arm, np.random.default_rng(abs(seed))
    size = np.where(arm.prismatic, 0.2, 1.2 if arm.dof <= 2 else 0.5)
    error = size * random.choice([-1, 1], arm.dof) * random.uniform(0.8, 1, arm.dof)
    margin = np.minimum(0.2, 0.1 * (arm.upper_limit - arm.lower_limit))
    position = task.reference.at(0.0)[0] + error
    position = np.clip(position, arm.lower_limit + margin, arm.upper_limit - margin)
    return ",".join(map(str, [*position.tolist(), *[0.0] * arm.dof]))
