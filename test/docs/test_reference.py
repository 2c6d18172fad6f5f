"""The reference pages hold every option, parameter and key that the code declares."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from adp_controller.parameters import CONSOLE_PARAMETERS, CONTROLLER_PARAMETERS
from adp_controller.profile import Profile
from arm_core.model.task import KEYS
from arm_core.recorder import parameters as recorder_parameters
from arm_learning.cli.main import COMMANDS, build_parser
from arm_learning.system.parameters import MONITOR_PARAMETERS, TEACHER_PARAMETERS, VIEWER_PARAMETERS
from arm_sim import parameters as simulator
from ioc_agents import parameters as agents

DOCS = Path(__file__).parents[2] / "docs"
NODES = {
    "arm_sim": simulator.PARAMETERS,
    "adp_controller": CONTROLLER_PARAMETERS,
    "ioc_agents": agents.PARAMETERS,
    "recorder": recorder_parameters.PARAMETERS,
    "demo_monitor": MONITOR_PARAMETERS,
    "teacher": TEACHER_PARAMETERS,
    "viewer": VIEWER_PARAMETERS,
    "console": CONSOLE_PARAMETERS,
}


def table(parameters):
    rows = ["| Parameter | Default | Values | Meaning |", "|---|---|---|---|"]
    for p in parameters:
        values = "{:.10g} to {:.10g}".format(*p.limits) if p.limits else ", ".join(p.choices)
        rows.append(f"| `{p.name}` | {str(p.default).lower()} | {values} | {p.description} |")
    return "\n".join(rows)


@pytest.mark.parametrize("node", NODES)
def test_each_nodes_table_is_its_declaration(node):
    assert table(NODES[node]) in (DOCS / "nodes.md").read_text(), table(NODES[node])


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_is_described(command):
    section = (DOCS / "commands" / f"{command}.md").read_text()
    parser = build_parser()._subparsers._group_actions[0].choices[command]
    options = {option for action in parser._actions for option in action.option_strings}
    assert [option for option in options - {"-h", "--help"} if option not in section] == []


def test_each_key_is_described():
    for page, keys in [("task-file.md", KEYS), ("hardware.md", [f.name for f in fields(Profile)])]:
        assert [key for key in keys if f"`{key}`" not in (DOCS / page).read_text()] == []


def test_help_loads_neither_numpy_nor_ros():
    code = "import sys, arm_learning.cli.main as m; m.build_parser();"
    code += "print({'numpy', 'rclpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
