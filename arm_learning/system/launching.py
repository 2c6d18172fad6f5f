"""The same nodes through `launch_ros`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from arm_core import inputs
from arm_core.ros import install
from arm_core.ros.parameters import Parameter
from arm_learning.system.description import EXIT_TIMEOUT, NodeSpec, Role
from launch import LaunchContext, LaunchDescription


def launch_description(
    arguments: Sequence[Parameter],
    make_nodes: Callable[[Namespace], list[NodeSpec]],
    namespace: str | None = None,
) -> LaunchDescription:
    """Declare `arguments`, and start the nodes in `namespace`, or else in the argument's."""

    def start(context: LaunchContext) -> list[Any]:
        options = Namespace(**{a.name: _value(a, context) for a in arguments})
        where = "/" + (namespace or options.namespace).strip("/")
        nodes = [_action(node, where) for node in make_nodes(options)]
        return [LogInfo(msg=f"The nodes are in the namespace {where}"), *nodes]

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
        return int(inputs.number(text)) if isinstance(argument.default, int) else text


def _action(node: NodeSpec, namespace: str) -> Node:
    def on_exit(event: Any, _: LaunchContext) -> list[Shutdown]:
        harmless = node.role is Role.OPTIONAL and event.returncode != 2
        return [] if harmless else [Shutdown(reason=f"node '{node.label}' has exited")]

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
        prefix=shlex.quote(sys.executable),
        additional_env={**node.environment, "PYTHONUNBUFFERED": "1"},
        output="screen",
        on_exit=on_exit,
        sigterm_timeout=str(EXIT_TIMEOUT),
    )
