"""Declaring parameters on a node."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.exceptions import ParameterException
from rclpy.node import Node

from arm_io.parameters import Parameter
from arm_model import inputs
from arm_model.errors import InputError


def declare(node: Node, parameters: Iterable[Parameter]) -> SimpleNamespace:
    """Declare `parameters` and return their values. A bad one is refused with its name."""
    values = {}
    for parameter in parameters:
        with inputs.within(f"parameter '{parameter.name}'"):
            values[parameter.name] = _declare(node, parameter)
    return SimpleNamespace(**values)


def _declare(node: Node, parameter: Parameter) -> Any:
    descriptor = ParameterDescriptor(description=parameter.description, read_only=True)
    if parameter.choices:
        descriptor.additional_constraints = f"one of: {', '.join(parameter.choices)}"
    if parameter.limits and isinstance(parameter.default, int):
        low, high = map(int, parameter.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    elif parameter.limits:
        least, most = map(float, parameter.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=least, to_value=most)]
    try:
        value = node.declare_parameter(parameter.name, parameter.default, descriptor).value
    except ParameterException as error:
        raise InputError(str(error)) from error
    return inputs.choice(value, "value", parameter.choices) if parameter.choices else value
