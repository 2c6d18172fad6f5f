"""Run controller, guard, agents and recorder on a real driver's topics, until Ctrl-C."""

import argparse
import os

from arm_learning.system.arguments import HARDWARE, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add_options(parser, HARDWARE)


def run(arguments: argparse.Namespace) -> int:
    """Run the nodes in the user's own ROS environment."""
    from arm_learning.system.description import hardware_nodes, with_viewer
    from arm_learning.system.runner import run_nodes

    nodes = with_viewer(hardware_nodes(arguments), arguments)
    return run_nodes(nodes, arguments.namespace, os.environ)
