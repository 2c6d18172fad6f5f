"""The policy's problem with a much longer tick, on which rollouts are cheap."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adp_controller.rollout.design import Design
from adp_controller.rollout.policy import Policy
from adp_controller.rollout.sampling import FEW_JOINTS
from adp_controller.rollout.schedule import Schedule, whole_schedule
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

STEPS = 60
# The longest tick in seconds, and the most steps.
SMALL_ARM, LARGE_ARM = (0.04, 70), (0.025, 50)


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
        some = slice(None, None, 1 + schedule.knots.intervals // 40)
        stiffness = (schedule.mobility @ (schedule.optimal + schedule.slope))[some]
        closed = np.zeros((len(stiffness), 2 * n, 2 * n))
        closed[:, :n, n:], closed[:, n:] = np.eye(n), -stiffness
        decay = np.median(-np.linalg.eigvals(closed).real.max(axis=1))
        settling = 1 / max(float(decay), 0.1)

        horizon = max(4 * settling, 0.3)
        longest, most_steps = SMALL_ARM if n <= FEW_JOINTS else LARGE_ARM
        tick = max(min(horizon / STEPS, longest), design.tick)
        coarse = integrable(replace(design, tick=tick, lag=tick / 2), schedule)
        solved = whole_schedule(coarse, reference)
        optimal, mobility, value = (
            solved.knots.rows(table, schedule.knots.times)
            for table in (solved.optimal, solved.mobility, solved.value)
        )
        # With this damping, a trained torque does over a long tick what it does over many short.
        damping = schedule.damping * max(1.0, coarse.lag / design.lag)
        gain = optimal + damping @ mobility @ optimal
        stand_in = schedule._replace(gain=gain, damping=damping, value=value)
        steps = min(math.ceil(horizon / tick), most_steps)
        return cls(replace(policy, design=coarse, schedule=stand_in), reference, steps, settling)

    def with_terms(self, **terms: Any) -> "Rehearsal":
        """The same with other `near` or `far` terms, or another `top_speed`."""
        return replace(self, policy=replace(self.policy, **terms))


def integrable(design: Design, schedule: Schedule) -> Design:
    """Add rotor inertia to joints whose friction is too fast for RK4; it rules them anyway."""
    arm = design.arm
    slope = design.tick * arm.friction_slope(np.zeros(arm.dof))
    stiff = slope * np.diagonal(schedule.mobility, axis1=1, axis2=2).max(axis=0) > 1.5
    if not stiff.any():
        return design
    rotor_inertia = arm.rotor_inertia + stiff * slope / 2
    return replace(design, arm=Arm(arm.urdf, arm.joints, arm.friction_velocity, rotor_inertia))
