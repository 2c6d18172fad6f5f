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

from adp_controller.profile import Limits, Profile, hardware_task, load_profile
from adp_controller.safety.envelope import check_tracking
from arm_core import inputs
from arm_core.errors import ArmLearningError
from arm_core.files import refuse_to_overwrite_recording
from arm_core.model.task import DescriptionNeededError, Task
from arm_core.task_file import load_task, task_text
from arm_core.topics import JOINT_STATES
from arm_learning.saving import save
from ioc_agents.graph import SHAPES, make_graph

# Seconds that a node has to exit, unless it may be waiting for the user.
EXIT_TIMEOUT = 15.0
# Beyond this, agents share processes: each costs 100 MB, and localhost discovery finds only 32.
MAX_AGENT_PROCESSES = 8
AS_RUN = "task_as_run.yaml"


class Role(enum.Enum):
    """What a node's exit means."""

    LEADING = "the run is over"
    REQUIRED = "the run has failed"
    OPTIONAL = "the others go on, since ending them would let go of the arm"


@dataclass(frozen=True)
class NodeSpec:
    """One process. Those of a lower `exit_stage` are stopped first.

    Attributes:
        keyboard: Whether it reads the terminal. Only one node may.
        patient: Whether it may wait for the user before it exits. It is never killed.
        remappings: Other names for its topics.
    """

    label: str
    executable: str
    parameters: dict[str, Any]
    role: Role = Role.REQUIRED
    exit_stage: int = 0
    environment: dict[str, str] = field(default_factory=lambda: {"OPENBLAS_NUM_THREADS": "1"})
    keyboard: bool = False
    patient: bool = False
    remappings: dict[str, str] = field(default_factory=dict)

    def failure(self, status: int) -> ArmLearningError | None:
        """The error that ends the run, if the node exits unasked with this status."""
        harmless = status in (0, 3) if self.role is Role.LEADING else status != 2
        if harmless and self.role is not Role.REQUIRED:
            return None
        error = ArmLearningError(f"{self.exited(status)}, which ends the run")
        error.exit_status = 2 if status == 2 else 1
        return error

    def exited(self, status: int) -> str:
        """Its exit, in words."""
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return f"node '{self.label}' {how}"


def hardware_nodes(options: Options) -> list[NodeSpec]:
    """Controller, guard, agents, recorder and console, on the topics of a profile's driver.

    Args:
        options: Values of `arguments.HARDWARE`.
    """
    driver, path = load_profile(options.profile), Path(options.task).resolve()
    out = output_folder(options.out, "hardware_output")
    if task := _checked_task(options, driver):
        with inputs.within(path):
            check_tracking(task, Limits.of(task.arm, driver))
    # Whoever learns from this run needs the rotor inertias that the controller had.
    model = {"task_text": task_text(task)} if task else {"task": str(path)}
    agents = agent_nodes(options, model, Role.OPTIONAL) if options.agents else []
    if task and "rotor_inertia" in task.entries.keys() - load_task(path).entries.keys():
        save(task, out / AS_RUN)
        print(f"The arm's known rotor inertias were added to the task. Learn with {out / AS_RUN}")
    tracking = {
        "law": options.law,
        "excitation": options.excitation,
        "seed": options.seed,
        "listeners": len(agents) + 1,
    }
    recorder = {
        "out": str(out / "bag"),
        "agents": options.agents,
        "extra_topics": f"{driver.states_topic},{driver.commands_topic}",
    }
    return [
        *_arm_nodes(options, driver, tracking, {"agents": options.agents}),
        *agents,
        NodeSpec("recorder", "recorder", recorder, Role.OPTIONAL, exit_stage=1),
    ]


def floating_nodes(options: Options) -> list[NodeSpec]:
    """Controller, guard and console for an arm that a person guides.

    Args:
        options: With `task`, `profile`, `activate` and `use_sim_time`.
    """
    driver = load_profile(options.profile)
    _checked_task(options, driver)
    return _arm_nodes(options, driver, {"floating": True}, {"agents": 0, "floating": True})


def _checked_task(options: Options, driver: Profile) -> Task | None:
    """None if the URDF comes from the driver; the nodes then check it when it arrives."""
    path = Path(options.task).resolve()
    with contextlib.suppress(DescriptionNeededError):
        task = load_task(path)
        with inputs.within(path):
            return hardware_task(task, driver, options.use_sim_time or driver.use_sim_time)
    return None


def _arm_nodes(
    options: Options, driver: Profile, controller: dict[str, Any], console: dict[str, Any]
) -> list[NodeSpec]:
    shared = {
        "task": str(Path(options.task).resolve()),
        "profile": options.profile,
        "use_sim_time": options.use_sim_time or driver.use_sim_time,
    }
    controller = {**shared, **controller, "activate": options.activate}
    console = {**console, "profile": options.profile}
    return [
        NodeSpec("controller", "adp_controller", controller, Role.OPTIONAL, patient=True),
        NodeSpec("guard", "guard", shared, Role.OPTIONAL, patient=True),
        NodeSpec("console", "console", console, Role.OPTIONAL, 1, keyboard=True),
    ]


def network_parameters(options: Options) -> dict[str, Any]:
    """The agents' number and graph, as a node takes them."""
    graph = options.graph if options.graph.lower() in SHAPES else str(Path(options.graph).resolve())
    return {"agents": options.agents, "graph": graph}


def agent_nodes(options: Options, task: dict[str, str], role: Role) -> list[NodeSpec]:
    """The agents' processes. `task` is their parameter `task` or `task_text`."""
    make_graph(options.graph, options.agents)
    groups = np.array_split(range(options.agents), min(options.agents, MAX_AGENT_PROCESSES))
    shared = {**task, **network_parameters(options)}
    return [
        NodeSpec(
            f"agent_{ids[0]}", "ioc_agents", {**shared, "id": int(ids[0]), "hosted": len(ids)}, role
        )
        for ids in groups
    ]


def output_folder(given: str, parent: str) -> Path:
    """The folder that was given, or a new one in `parent`. It must not hold a bag yet."""
    fresh = Path(parent) / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    out = Path(given or fresh).resolve()
    refuse_to_overwrite_recording(out / "bag")
    return out


def with_viewer(nodes: list[NodeSpec], options: Options, markers: bool = False) -> list[NodeSpec]:
    """The nodes, and a viewer of what they do if `options.view` or `markers` asks for one."""
    if not (options.view or markers):
        return nodes
    given = {key: value for node in nodes for key, value in node.parameters.items()}
    driver = load_profile(given["profile"]) if given.get("profile") else None
    viewer = {
        "task": given["task"],
        "states_topic": driver.states_topic if driver else given.get("states_topic", JOINT_STATES),
        "agents": options.agents,
        "demonstrations": any(node.label == "teacher" for node in nodes),
        "browser": options.view,
    }
    role = Role.OPTIONAL
    for node in nodes:
        if node.executable == "arm_sim":  # it counts its listeners, and would wait for ever
            node.parameters["listeners"] += 1
            role = Role.REQUIRED
    return [*nodes, NodeSpec("viewer", "viewer", viewer, role, exit_stage=1)]
