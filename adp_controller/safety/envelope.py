"""The region in which a real arm is allowed to track."""

import numpy as np

from adp_controller.safety.limits import Limits
from adp_controller.safety.stop import braking_time
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds

SPEED_SHARE = 0.9
# Seconds from a state to the first effect of braking.
REACTION_TIME = 0.03
# Seconds for which the torque from outside may exceed what errors in the model can explain.
CONTACT_TIME = 0.5
_PUSHED = "is blocked or pushed (or `adds_gravity` or a mass is wrong), by a torque of"


def reference_bounds(arm: Arm, limits: Limits) -> Bounds:
    """What a reference must keep to, so that tracking it does not leave the envelope."""
    lower, upper = arm.lower_limit + limits.margin, arm.upper_limit - limits.margin
    return Bounds(lower, upper, SPEED_SHARE**2 * limits.velocity, limits.torque)


class Envelope:
    """Says when the arm must stop: near a limit, far from its reference, or against an obstacle.

    Args:
        contact: The disturbance that no error in the model explains.
    """

    def __init__(self, arm: Arm, limits: Limits, contact: Array) -> None:
        self._arm = arm
        self._contact, self._pushed = 0.98 * contact, np.zeros(arm.dof)
        self._limits = limits
        self._margin = limits.margin
        self.bounds = reference_bounds(arm, limits)
        self._lower, self._upper = self.bounds.lower, self.bounds.upper
        self._speed = SPEED_SHARE * limits.velocity

    def admit(self, position: Array) -> None:
        """Let an arm that starts inside a margin stay there, or leave it inwards."""
        self._pushed[:] = 0
        self._lower = np.minimum(self.bounds.lower, position - self._margin / 2)
        self._upper = np.maximum(self.bounds.upper, position + self._margin / 2)

    def violation(
        self, position: Array, velocity: Array, reference: Array, disturbance: Array
    ) -> str:
        """Why the arm must stop now, or ""."""
        arm, limits = self._arm, self._limits
        braking = braking_time(arm, limits, position, velocity)
        rest = position + velocity * (REACTION_TIME + braking / 2)
        error = position - reference
        self._pushed = (self._pushed + limits.period) * (np.abs(disturbance) > self._contact)
        checks = (
            (np.abs(velocity) > self._speed, velocity, "nears its speed limit, at"),
            ((rest < self._lower) | (rest > self._upper), position, "nears its position limit, at"),
            (np.abs(error) > limits.tracking_error, error, "is past its tracking error bound, at"),
            (self._pushed > CONTACT_TIME, disturbance, _PUSHED),
        )
        for failed, values, text in checks:
            if failed.any():
                joint = failed.argmax()
                return f"joint '{arm.joints[joint]}' {text} {values[joint]:.3g}"
        return ""
