"""The same nodes through `launch_ros`."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from ament_index_python import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from arm_core import inputs
from arm_core.errors import ArmLearningError, InputError
from arm_core.ros import install
from arm_core.ros.discovery import refuse_other_distribution
from arm_core.ros.parameters import Parameter
from arm_core.task_file import load_task
from arm_learning.system.description import EXIT_TIMEOUT, NodeSpec, Role, with_viewer
from launch import LaunchContext, LaunchDescription

STATE_PUBLISHER = "robot_state_publisher"
FOR_EVER = 1e9  # seconds


def launch_description(
    arguments: Sequence[Parameter],
    make_nodes: Callable[[Namespace], list[NodeSpec]],
    namespace: str = "",
) -> LaunchDescription:
    """Declare `arguments`, and start the nodes in the argument's namespace, or else in this one."""

    def start(context: LaunchContext) -> list[Any]:
        refuse_other_distribution()
        options = Namespace(**{a.name: _value(a, context) for a in arguments})
        where = "/" + (getattr(options, "namespace", "") or namespace).strip("/")
        nodes = with_viewer(make_nodes(options), options, markers=True)
        actions = [*_state_publisher(nodes, where), *(_action(node, where) for node in nodes)]
        return [LogInfo(msg=f"The nodes are in the namespace {where}"), *actions]

    declarations = [
        DeclareLaunchArgument(
            argument.name,
            default_value=None if argument.default is None else str(argument.default),
            description=argument.description,
        )
        for argument in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def _value(argument: Parameter, context: LaunchContext) -> Any:
    text = context.launch_configurations[argument.name]
    with inputs.within(argument.name):
        if isinstance(argument.default, bool):
            return inputs.flag(text)
        if not isinstance(argument.default, (int, float)):
            return text
        number = inputs.number(text)
        if number != (value := type(argument.default)(number)):
            raise InputError(f"{text} is not a whole number; give one")
        return value


def _action(node: NodeSpec, namespace: str) -> Node:
    def on_exit(event: Any, context: LaunchContext) -> list[Any]:
        status, leading = event.returncode, node.role is Role.LEADING
        error = None if context.is_shutdown else node.failure(status)
        if leading and status == 3:
            error = ArmLearningError("the data does not determine a cost")
        if error:
            return [OpaqueFunction(function=_fail, args=[error])]
        return [Shutdown(reason=node.exited(status))] if leading else []

    prefix = [sys.executable]
    if node.keyboard and os.isatty(0):  # launch gives its processes a pipe in place of our input
        prefix = ["sh", "-c", 'exec "$@" < "$0"', os.ttyname(0), *prefix]
    # Without a type, text would be parsed as YAML.
    parameters = {
        name: ParameterValue(value, value_type=type(value))
        for name, value in node.parameters.items()
    }
    return Node(
        package=install.PACKAGE,
        executable=node.executable,
        exec_name=node.label,
        namespace=namespace,
        parameters=[parameters],
        remappings=list(node.remappings.items()),
        prefix=shlex.join(prefix),
        additional_env={**node.environment, "PYTHONUNBUFFERED": "1"},
        output="screen",
        on_exit=on_exit,
        # Ctrl-C reaches all nodes at once here, and the keyboard's must outlast the patient ones.
        sigterm_timeout=str(FOR_EVER if node.patient or node.keyboard else EXIT_TIMEOUT),
    )


def _state_publisher(nodes: Sequence[NodeSpec], namespace: str) -> list[Node]:
    """Gives RViz the links' frames of our simulator. A real driver runs its own."""
    simulator = next((node.parameters for node in nodes if node.executable == "arm_sim"), None)
    if not simulator or STATE_PUBLISHER not in get_packages_with_prefixes():
        return []
    urdf = ParameterValue(load_task(simulator["task"]).arm.urdf, value_type=str)
    simulator["listeners"] += 1
    return [
        Node(
            package=STATE_PUBLISHER,
            executable=STATE_PUBLISHER,
            namespace=namespace,
            parameters=[{"robot_description": urdf}],
        )
    ]


def _fail(_: LaunchContext, error: ArmLearningError) -> None:
    """Only an exception makes `ros2 launch` exit with a status other than 0."""
    raise error
