"""Record and learn while a person guides the arm, until Ctrl-C."""

import argparse
import os

from arm_learning.system.arguments import TEACH, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add_options(parser, TEACH)


def run(arguments: argparse.Namespace) -> int:
    """Run the nodes in the user's own ROS environment."""
    from arm_learning.system.description import with_viewer
    from arm_learning.system.runner import run_nodes
    from arm_learning.system.teach import teach_nodes

    nodes = with_viewer(teach_nodes(arguments), arguments)
    return run_nodes(nodes, arguments.namespace, os.environ)
