"""The limits in force: the tighter of the URDF's and the profile's."""

from dataclasses import dataclass

import numpy as np

from adp_controller.profile import Profile
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm

POSITION_MARGIN = 0.05


@dataclass(frozen=True, eq=False)
class Limits:
    """Per joint, in the arm's order, with the seconds between ticks.

    `margin` is the distance that the arm keeps from its position limits.
    """

    period: float
    torque: Array
    torque_rate: Array
    velocity: Array
    tracking_error: Array
    margin: Array

    @classmethod
    def of(cls, arm: Arm, profile: Profile) -> "Limits":
        """Combine the two, which must speak of the same joints."""
        if set(arm.joints) != set(profile.joints):
            raise InputError(
                f"the profile commands joints {', '.join(profile.joints)}, but the task moves "
                f"{', '.join(arm.joints)}; list the same `joints` in both, and in the profile "
                "in the order of the driver's effort controller"
            )
        order = [profile.joints.index(joint) for joint in arm.joints]
        return cls(
            1 / profile.rate,
            np.minimum(arm.torque_limit, profile.torque_limit[order]),
            profile.torque_rate_limit[order],
            np.minimum(arm.velocity_limit, profile.velocity_limit[order]),
            profile.tracking_error_limit[order],
            np.minimum(POSITION_MARGIN, 0.05 * (arm.upper_limit - arm.lower_limit)),
        )

    def require_finite(self, arm: Arm) -> None:
        """Hardware is never driven without a torque and a speed limit on every joint."""
        for key, limit in (("torque_limit", self.torque), ("velocity_limit", self.velocity)):
            if np.isinf(limit).any():
                raise InputError(
                    f"the URDF gives joint '{arm.joints[limit.argmax()]}' no "
                    f"{key.replace('_', ' ')}; add `{key}` to the profile"
                )
