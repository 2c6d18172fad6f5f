"""Whether a reference stays within an arm's limits."""

import numpy as np

from arm_model import batch
from arm_model.arm import Arm
from arm_model.arrays import Array
from arm_model.errors import InputError
from arm_model.references import Reference


def check_reference(arm: Arm, reference: Reference, times: Array | None = None) -> None:
    """Raise an `InputError` that names the joint, the time and the limit that is passed."""
    times = reference.survey_times() if times is None else times
    q, v, a = reference.at(times)
    checks = (
        ("position", q, arm.lower_limit, arm.upper_limit),
        ("velocity", v, -arm.velocity_limit, arm.velocity_limit),
        ("torque", batch.torques(arm, q, v, a), -arm.torque_limit, arm.torque_limit),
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
