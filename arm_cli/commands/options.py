"""Options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from arm_model.arm import Arm
    from arm_model.arrays import Array

LONGEST_DURATION = 86_400.0


def add_start_and_duration(parser: argparse.ArgumentParser) -> None:
    """Declare `--start` and `--duration`, which `parse_start` and `parse_duration` check."""
    parser.add_argument(
        "--start",
        required=True,
        metavar="q1,..,v1,..",
        help="joint positions, then velocities; positions alone mean at rest. "
        "Write --start=-1,0 with an equals sign when the first number is negative",
    )
    parser.add_argument("--duration", required=True, metavar="S", help="seconds, from time 0")


def split_numbers(value: str | Sequence[float] | Array) -> list[object]:
    """The entries of `1,2`, `[1, 2]` or `1 2`, or of a sequence."""
    if isinstance(value, str):
        return list(value.strip(" []()").replace(",", " ").split())
    return list(value)


def parse_start(start: str | Sequence[float] | Array, arm: Arm) -> tuple[Array, Array]:
    """Position and velocity from n or 2n numbers, which must be within the arm's limits."""
    import numpy as np

    from arm_model import inputs
    from arm_model.errors import InputError

    with inputs.within("start"):
        values = np.array([inputs.number(entry) for entry in split_numbers(start)])
        if len(values) not in (arm.dof, 2 * arm.dof):
            raise InputError(
                f"has {len(values)} values but needs {2 * arm.dof}: a position for each of "
                f"{', '.join(arm.joints)}, then a velocity for each (leave those out for rest)"
            )
        q, v = np.pad(values, (0, 2 * arm.dof - len(values))).reshape(2, arm.dof)
        for quantity, given, lower, upper in (
            ("position", q, arm.lower_limit, arm.upper_limit),
            ("velocity", v, -arm.velocity_limit, arm.velocity_limit),
        ):
            for joint in np.flatnonzero((given < lower) | (given > upper)):
                raise InputError(
                    f"the {quantity} of joint '{arm.joints[joint]}' is {given[joint]:g}; "
                    f"give one from {lower[joint]:.4g} to {upper[joint]:.4g}, in radians or metres"
                )
    return q, v


def parse_duration(duration: str | float) -> float:
    """Seconds, from a millisecond to a day."""
    from arm_model import inputs

    with inputs.within("duration"):
        return inputs.bounded(duration, 1e-3, LONGEST_DURATION)
