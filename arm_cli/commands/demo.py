"""Run simulator, controller, agents and recorder as ROS 2 processes, and learn the cost."""

import argparse

from arm_cli.system.arguments import DEMO, add_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add_options(parser, DEMO)


def run(arguments: argparse.Namespace) -> int:
    """Run the demo, apart from every other ROS node."""
    from arm_cli.system.description import demo_namespace, demo_nodes
    from arm_cli.system.runner import run_nodes
    from arm_io.discovery import localhost_only

    nodes, namespace = demo_nodes(arguments), demo_namespace()
    print(f"Starting {len(nodes)} processes in the namespace /{namespace}", flush=True)
    return run_nodes(nodes, namespace, localhost_only())
