"""The policy's problem with a much longer tick, on which rollouts are cheap."""

import math
from dataclasses import dataclass, replace

import numpy as np

from adp_controller.rollout.design import Design
from adp_controller.rollout.policy import Policy
from adp_controller.rollout.schedule import whole_schedule
from arm_model.arm import Arm
from arm_model.arrays import Array
from arm_model.references import Reference

LONGEST_STEP = 0.04
STEPS = 60
MOST_STEPS = 70


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A stand-in whose trained weights carry over, since it has its own exact gain.

    Attributes:
        steps: How many of its ticks a training rollout lasts.
        settling: Seconds in which the slowest error falls by a factor e.
    """

    policy: Policy
    reference: Reference
    steps: int
    settling: float

    @classmethod
    def of(cls, policy: Policy, reference: Reference) -> "Rehearsal":
        """The rehearsal of an untrained policy."""
        design, schedule, n = policy.design, policy.schedule, policy.design.arm.dof
        times = schedule.knots.times[:: 1 + schedule.knots.intervals // 40]
        poses = reference.at(times)[0]
        mobility = np.linalg.inv([design.arm.mass_matrix(pose) for pose in poses])
        gain, slope = (schedule.knots.rows(t, times) for t in (schedule.gain, schedule.slope))
        gain = np.linalg.solve(np.eye(n) + design.lag * gain[..., n:] @ mobility, gain)
        closed = np.zeros((len(times), 2 * n, 2 * n))
        closed[:, :n, n:], closed[:, n:] = np.eye(n), -mobility @ (gain + slope)
        decay = np.median(-np.linalg.eigvals(closed).real.max(axis=1))
        settling = 1 / max(float(decay), 0.1)

        horizon = max(4 * settling, 0.3)
        tick = max(min(horizon / STEPS, LONGEST_STEP), design.tick)
        coarse = integrable(replace(design, tick=tick, lag=max(design.lag, tick / 2)), poses)
        stand_in = whole_schedule(coarse, reference)
        modes = schedule.knots.rows(policy.modes, stand_in.knots.times)
        steps = min(math.ceil(horizon / tick), MOST_STEPS)
        return cls(Policy.untrained(coarse, stand_in, modes), reference, steps, settling)

    def with_weights(self, weights: Array) -> "Rehearsal":
        """The same with other trained weights."""
        return replace(self, policy=self.policy.with_weights(weights))


def integrable(design: Design, poses: Array) -> Design:
    """Add rotor inertia to joints whose friction is too fast for RK4. Friction rules them anyway."""
    arm = design.arm
    mobility = np.linalg.inv([arm.mass_matrix(pose) for pose in poses])
    slope = design.tick * arm.friction_slope(np.zeros(arm.dof))
    stiff = slope * np.diagonal(mobility, axis1=1, axis2=2).max(axis=0) > 1.5
    if not stiff.any():
        return design
    rotor_inertia = arm.rotor_inertia + stiff * slope / 2
    return replace(design, arm=Arm(arm.urdf, arm.joints, arm.friction_velocity, rotor_inertia))
