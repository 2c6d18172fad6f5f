"""The region in which a real arm is allowed to move."""

import numpy as np
from numpy.typing import NDArray

from adp_controller.feasibility import check_task
from adp_controller.profile import Limits
from adp_controller.safety.stop import STIFFNESS, braking, loop_pace
from arm_core.arrays import Array
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.scene import scene_of
from arm_core.model.task import Task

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


def check_tracking(task: Task, limits: Limits) -> None:
    """Refuse a reference that leaves a real arm no margin from its limits, or hits something."""
    check_task(task, limits.torque)
    with within("with the safety margins of hardware (a plan needs --headroom)"):
        check_reference(task.arm, task.reference, bounds=reference_bounds(task.arm, limits))
    scene = scene_of(task)
    with within("reference"):
        scene.check(task.reference)


class Envelope:
    """Says when the arm must stop: near a limit, far from its reference, or against an obstacle.

    Attributes:
        bounds: What a reference must keep to.
    """

    def __init__(self, arm: Arm, limits: Limits) -> None:
        self._arm, self._limits = arm, limits
        self._pushed = np.zeros(arm.dof)
        self.bounds = reference_bounds(arm, limits)
        self._lower, self._upper = self.bounds.lower, self.bounds.upper
        self._speed = SPEED_SHARE * limits.velocity
        self._bandwidth = STIFFNESS**0.5 * loop_pace(limits)

    def admit(self, position: Array) -> None:
        """Let an arm that starts inside a margin stay there, or leave it inwards."""
        self._pushed[:] = 0
        self._lower = np.minimum(self.bounds.lower, position - self._limits.margin / 2)
        self._upper = np.maximum(self.bounds.upper, position + self._limits.margin / 2)

    def stopping_range(self, position: Array, velocity: Array) -> tuple[Array, Array]:
        """The lowest and highest positions (n,) at which a stop that began now may turn round."""
        seconds, kept = braking(self._arm, self._limits, position, velocity)
        rest = position + velocity * (REACTION_TIME + seconds / 2)
        overrun = rest + kept / self._bandwidth
        return np.minimum(rest, overrun), np.maximum(rest, overrun)

    def near_limit(self, position: Array, velocity: Array) -> str:
        """Why the arm's own limits make it stop now, or ""."""
        low, high = self.stopping_range(position, velocity)
        return self._first(
            np.abs(velocity) > self._speed, velocity, "nears its speed limit, at"
        ) or self._first(
            (low < self._lower) | (high > self._upper), position, "nears its position limit, at"
        )

    def off_course(self, error: Array, disturbance: Array, contact: Array) -> str:
        """Why an arm that tracks must stop now, or "". Call it once for each tick.

        Args:
            error: (n,) the position less the reference's.
            disturbance: (n,) the estimated torque from outside the model.
            contact: (n,) where that estimate stops, since no error in the model explains more.
        """
        self._pushed = (self._pushed + self._limits.period) * (np.abs(disturbance) > 0.98 * contact)
        return self._first(
            np.abs(error) > self._limits.tracking_error,
            error,
            "is past its tracking error bound, at",
        ) or self._first(self._pushed > CONTACT_TIME, disturbance, _PUSHED)

    def _first(self, failed: NDArray[np.bool_], values: Array, text: str) -> str:
        if not failed.any():
            return ""
        joint = failed.argmax()
        return f"joint '{self._arm.joints[joint]}' {text} {values[joint]:.3g}"
