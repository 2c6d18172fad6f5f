"""Run simulator, controller, agents and recorder as ROS 2 processes, and learn the cost."""

import argparse

from arm_learning.system.arguments import DEMO, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add_options(parser, DEMO)


def run(arguments: argparse.Namespace) -> int:
    """Run the demo, apart from every other ROS node."""
    from arm_core.ros.discovery import localhost_only
    from arm_learning.system.demo import demo_namespace, demo_nodes
    from arm_learning.system.description import with_viewer
    from arm_learning.system.runner import run_nodes

    nodes = with_viewer(demo_nodes(arguments), arguments)
    namespace = arguments.namespace.strip("/") or demo_namespace()
    print(f"Starting {len(nodes)} processes in the namespace /{namespace}", flush=True)
    return run_nodes(nodes, namespace, localhost_only())
