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

from adp_controller.feasibility import check_for_hardware
from adp_controller.profile import load_profile
from adp_controller.safety.limits import Limits
from arm_core import inputs
from arm_core.files import refuse_to_overwrite_recording
from arm_core.model.task import DescriptionNeededError
from arm_core.task_file import load_task
from ioc_agents.graph import SHAPES, make_graph

# Seconds that a node has to exit. The guard may need most of them to bring the arm to rest.
EXIT_TIMEOUT = 15.0
# Beyond this, agents share processes: each costs 100 MB, and localhost discovery finds only 32.
MAX_AGENT_PROCESSES = 8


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
    out = output_folder(options.out, "hardware_output")
    shared = {
        "task": str(path),
        "profile": options.profile,
        "use_sim_time": options.use_sim_time or driver.use_sim_time,
    }
    agents = agent_nodes(options, {"task": str(path)}, Role.OPTIONAL) if options.agents else []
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


def network_parameters(options: Options) -> dict[str, Any]:
    graph = options.graph if options.graph.lower() in SHAPES else str(Path(options.graph).resolve())
    return {"agents": options.agents, "graph": graph}


def agent_nodes(options: Options, task: dict[str, str], role: Role) -> list[NodeSpec]:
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
    fresh = Path(parent) / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    out = Path(given or fresh).resolve()
    refuse_to_overwrite_recording(out / "bag")
    return out
