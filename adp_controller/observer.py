"""An estimate of the torque that the model does not explain."""

import math
from operator import gt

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
        self._limits = limit.tolist()
        self._bandwidth = min(BANDWIDTH, 0.1 / tick)
        # A call to numpy costs more than its arithmetic, so each sum is one product on these rows.
        self._states = np.zeros((4, arm.dof))  # q and v before, then after
        self._before, self._after = self._states.reshape(2, -1)
        self._middle = np.zeros((3, arm.dof))  # q, v and a between them
        self._arguments = tuple(self._middle)
        self._terms = np.zeros((3, arm.dof))  # the torques felt, held and estimated
        self._difference, self._filter = np.tile(np.eye(3, 2) / 2, 2), np.zeros(3)
        self._set_step(tick)
        self.reset()

    def reset(self) -> None:
        """Forget the estimate and the last state."""
        self.estimate: Array = np.zeros(self.arm.dof)
        self._time = -math.inf

    def update(self, time: float, state: Array, torque: Array) -> None:
        """Take in a state [q, v], and the torque that is held from it on."""
        elapsed, self._time = time - self._time, time
        if 1e-6 < elapsed < LONGEST_GAP:
            if abs(elapsed - self._elapsed) > 1e-12:
                self._set_step(elapsed)
            self._after[:] = state
            self._difference.dot(self._states, self._middle)
            self._terms[0] = self.arm.inverse_dynamics(*self._arguments)
            self._terms[2] = self.estimate
            estimate = self._filter.dot(self._terms)
            if True in map(gt, map(abs, estimate.tolist()), self._limits):
                estimate = estimate.clip(-self.limit, self.limit)
            self.estimate = estimate
        self._before[:], self._terms[1] = state, torque

    def _set_step(self, elapsed: float) -> None:
        self._elapsed, share = elapsed, -math.expm1(-self._bandwidth * elapsed)
        self._difference[2, 1::2] = -1 / elapsed, 1 / elapsed
        self._filter[:] = share, -share, 1 - share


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
