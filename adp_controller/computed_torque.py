"""Computed torque: stable from any error, and optimal at none."""

import numpy as np

from adp_controller.law import Target
from arm_core.arrays import Array
from arm_core.model.arm import Arm

APPROACH_RATE = 4.0
LEAST_DAMPING = 16.0


class ComputedTorque:
    """u = ID(q, v, a_d + k·(w − e_v)), where w = −λ·e_q is the speed at which the error closes.

    w is bounded, so that a large error is closed at half of the joint's speed limit at most. k is
    higher for light joints, where the friction that the model lacks would otherwise win.
    """

    def __init__(self, arm: Arm, pose: Array, tick: float, torque_limit: Array) -> None:
        self.arm = arm
        self.torque_limit = torque_limit
        motor = np.where(np.isfinite(torque_limit), torque_limit, 0.0)
        matched = 0.05 * motor / np.diag(arm.mass_matrix(pose))
        self._damping = np.minimum(np.maximum(matched, LEAST_DAMPING), 0.15 / tick)
        self._rate = np.minimum(APPROACH_RATE, self._damping / 4)
        self._speed = np.minimum(arm.velocity_limit / 2, np.where(arm.prismatic, 0.5, 2.0))

    def torque(self, target: Target, error: Array) -> Array:
        """u, for the error [e_q, e_v]."""
        arm, n = self.arm, self.arm.dof
        q, v = target.position + error[:n], target.velocity + error[n:]
        closing = np.minimum(np.maximum(-self._rate * error[:n], -self._speed), self._speed)
        drift = arm.inverse_dynamics(q, v, target.acceleration)
        push = arm.mass_matrix(q).dot(self._damping * (closing - error[n:]))
        # Clipping one joint would throw the others off, so the whole push is scaled instead.
        room = self.torque_limit - np.sign(push) * drift
        share = min((room / (np.abs(push) + 1e-12)).tolist())
        return drift + min(max(share, 0.05), 1.0) * push
