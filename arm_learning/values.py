"""Starts, poses and durations, as users type them or pass them from Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm

LONGEST_DURATION = 86_400.0

Numbers = str | Sequence[float] | Array


def split_numbers(value: Numbers) -> list[Any]:
    """The entries of `1,2`, `[1, 2]` or `1 2`, or of a sequence."""
    if isinstance(value, str):
        return list(value.strip(" []()").replace(",", " ").split())
    return list(value)


def parse_start(start: Numbers, arm: Arm) -> tuple[Array, Array]:
    """Position and velocity from n or 2n numbers, which must be within the arm's limits."""
    with inputs.within("start"):
        values = np.array([inputs.number(entry) for entry in split_numbers(start)])
        if len(values) not in (arm.dof, 2 * arm.dof):
            raise InputError(
                f"has {len(values)} values but needs {arm.dof}: a position for each of "
                f"{', '.join(arm.joints)}; for a start in motion, add a velocity for each"
            )
        q, v = np.pad(values, (0, 2 * arm.dof - len(values))).reshape(2, arm.dof)
        _check_range("the position", q, arm.lower_limit, arm.upper_limit, arm)
        _check_range("the velocity", v, -arm.velocity_limit, arm.velocity_limit, arm)
    return q, v


def parse_position(position: Numbers, arm: Arm) -> Array:
    """n joint positions, which must be within the arm's limits."""
    q = inputs.vector(split_numbers(position), arm.joints)
    _check_range("it is out of reach: the position", q, arm.lower_limit, arm.upper_limit, arm)
    return q


def _check_range(quantity: str, given: Array, lower: Array, upper: Array, arm: Arm) -> None:
    for joint in np.flatnonzero((given < lower) | (given > upper)):
        raise InputError(
            f"{quantity} of joint '{arm.joints[joint]}' is {given[joint]:g}; give one within its "
            f"limits, from {lower[joint]:.4g} to {upper[joint]:.4g}, in radians or metres"
        )


def parse_duration(duration: str | float) -> float:
    """Seconds, from a millisecond to a day."""
    with inputs.within("duration"):
        return inputs.bounded(duration, 1e-3, LONGEST_DURATION)
