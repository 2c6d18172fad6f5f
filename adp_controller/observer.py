"""An estimate of the torque that the model does not explain."""

import math

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

BANDWIDTH = 50.0
LONGEST_GAP = 0.1


class DisturbanceObserver:
    """Low-passes ID(q, v, Δv/Δt) − u, which is zero on an exact model.

    It sees the torque after the limits, so saturation cannot wind it up. Against an obstacle it
    would grow for ever, so it stops at `limit`.
    """

    def __init__(self, arm: Arm, tick: float, limit: Array) -> None:
        self.arm = arm
        self.limit = limit
        self._negative_limit = -limit
        self._bandwidth = min(BANDWIDTH, 0.1 / tick)
        self.reset()

    def reset(self) -> None:
        """Forget the estimate and the last state."""
        self.estimate: Array = np.zeros(self.arm.dof)
        self._last: tuple[float, Array, Array, Array] | None = None

    def update(self, time: float, q: Array, v: Array, torque: Array) -> None:
        """Take in a state, and the torque that is held from it on."""
        last, self._last = self._last, (time, q, v, torque)
        if last is None or not 1e-6 < (elapsed := time - last[0]) < LONGEST_GAP:
            return
        _, last_q, last_v, held = last
        felt = self.arm.inverse_dynamics(
            0.5 * (q + last_q), 0.5 * (v + last_v), (v - last_v) / elapsed
        )
        share = -math.expm1(-self._bandwidth * elapsed)
        estimate = self.estimate + share * (felt - held - self.estimate)
        self.estimate = np.minimum(np.maximum(estimate, self._negative_limit), self.limit)


def disturbance_limit(arm: Arm, needed: Array, torque_limit: Array) -> Array:
    """Room for masses a third off, friction twice the model's, and a tenth of the motor's torque.

    Args:
        needed: The largest torque that the reference takes, for each joint.
    """
    low, high = np.maximum(arm.lower_limit, -np.pi), np.minimum(arm.upper_limit, np.pi)
    poses = low + (high - low) * np.random.default_rng(0).random((64, arm.dof))
    load = np.maximum(needed, np.abs([arm.gravity(pose) for pose in poses]).max(axis=0))
    inertia = np.diag(arm.mass_matrix(poses[0]))
    motor = np.where(np.isfinite(torque_limit), torque_limit, 50 * inertia + 2 * load)
    return np.minimum(load / 3 + arm.friction(np.ones(arm.dof)) + motor / 10, torque_limit)
