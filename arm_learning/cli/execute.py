"""Run a plan on a position-controlled arm, through its joint_trajectory_controller."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("plan", type=Path, metavar="PLAN", help="a plan's CSV file, or a recorded motion")
    add("--task", type=Path, required=True, metavar="T", help="for the robot and the obstacles")
    add(
        "--controller", required=True, metavar="NAME", help="the joint_trajectory_controller's name"
    )
    add("--namespace", default="", metavar="NS", help="the driver's")
    add("--states-topic", default="joint_states", metavar="TOPIC", help="(default: joint_states)")
    add("--view", action="store_true", help="show the arm and the plan in a browser")
    add("--yes", action="store_true", help="do not wait for `go`")
    add("--lead-in", action="store_true", help="first move the arm straight to the plan's start")
    add("--speed", default="1", metavar="SHARE", help="of the plan's own speed (default: 1)")
    add(
        "--tolerance",
        default="0.1",
        metavar="RAD",
        help="how far a joint may stray from the plan before the arm is stopped (default: 0.1)",
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command in the user's own ROS environment."""
    from rclpy.exceptions import NameValidationException
    from rclpy.validate_namespace import validate_namespace
    from rclpy.validate_topic_name import validate_topic_name

    from arm_core import inputs
    from arm_core.errors import InputError
    from arm_core.ros import node
    from arm_learning.execution_node import ExecutionNode, InterruptedRunError
    from arm_learning.system.description import NodeSpec
    from arm_learning.system.runner import beside

    with inputs.within("--speed"):
        arguments.speed = inputs.bounded(arguments.speed, 0.01, 1)
    with inputs.within("--tolerance"):
        arguments.tolerance = inputs.bounded(arguments.tolerance, 1e-3, 1)
    arguments.namespace = "/" + arguments.namespace.strip("/")
    try:
        validate_namespace(arguments.namespace)
        validate_topic_name(arguments.controller)
        validate_topic_name(arguments.states_topic)
    except NameValidationException as error:
        raise InputError(str(error)) from error

    def make_nodes() -> list[ExecutionNode]:
        try:
            return [ExecutionNode(arguments)]
        except KeyboardInterrupt:
            raise InterruptedRunError("interrupted; nothing was sent") from None

    shown = {key: str(getattr(arguments, key)) for key in ("task", "plan", "states_topic")}
    with beside([NodeSpec("viewer", "viewer", shown)] * arguments.view, arguments.namespace):
        return node.run(make_nodes, ["execute"], shared_memory=False)
