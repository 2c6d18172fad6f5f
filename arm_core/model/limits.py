"""Whether a reference stays within an arm's limits."""

from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.references import Reference


@dataclass(frozen=True, eq=False)
class Bounds:
    """Limits per joint: lowest and highest position, speed and torque."""

    lower: Array
    upper: Array
    velocity: Array
    torque: Array


def check_reference(
    arm: Arm, reference: Reference, times: Array | None = None, bounds: Bounds | None = None
) -> None:
    """Raise an `InputError` that names the joint, the time and the limit that is passed.

    Args:
        times: Where to look; by default everywhere.
        bounds: By default the URDF's limits.
    """
    times = reference.survey_times() if times is None else times
    if bounds is None:
        bounds = Bounds(arm.lower_limit, arm.upper_limit, arm.velocity_limit, arm.torque_limit)
    q, v, a = reference.at(times)
    checks = (
        ("position", q, bounds.lower, bounds.upper),
        ("velocity", v, -bounds.velocity, bounds.velocity),
        ("torque", batch.torques(arm, q, v, a), -bounds.torque, bounds.torque),
    )
    for quantity, values, lower, upper in checks:
        excess = np.maximum(lower - values, values - upper)
        row, joint = np.unravel_index(np.argmax(excess), excess.shape)
        if not excess[row, joint] <= 1e-9:
            raise InputError(
                f"the reference takes joint '{arm.joints[joint]}' to a {quantity} of "
                f"{values[row, joint]:.4g} at {times[row]:.3g} s, beyond its limits of "
                f"{lower[joint]:.4g} to {upper[joint]:.4g}; make the reference smaller or slower"
            )
