"""The default law, one tick at a time."""

import numpy as np
from scipy.linalg.lapack import dgesv

from adp_controller.law import CriticState, Target
from adp_controller.rollout import jobs
from adp_controller.rollout.policy import NEGLIGIBLE, Policy, Region, far_inputs, nearness
from adp_controller.rollout.schedule import schedule_job, window
from arm_core.arrays import Array
from arm_core.model.references import Reference

# Schedules that are made between ticks: their seconds, knot spacing, and knots in a slice.
WINDOW, WINDOW_SPACING, SLICE = 6.0, 0.064, 4
# Their policy is LQR, which serves in this share of the working range.
LOCAL_SHARE = 0.15
SMALL = 0.1  # as `Policy.distance` measures an error


class RolloutLaw:
    """Runs a trained policy, and LQR on references or at times that it was not trained for."""

    probing = False

    def __init__(self, policy: Policy, region: Region, reference: Reference) -> None:
        self.design = policy.design
        self._trained = policy, region, reference
        self._n = self.design.arm.dof
        rest = np.zeros(self._n)
        self._last = 0.0, Target(rest, rest, rest, rest), np.zeros(2 * self._n), rest
        self.follow(reference)

    def follow(self, reference: Reference) -> None:
        """Serve this reference. For a new one, there is no feedback until its gains are solved."""
        self._reference = reference
        self._job: jobs.Job | None = None
        self._engaged = False
        self._use(*self._trained[:2])
        self.ready = reference is self._trained[2]

    def _use(self, policy: Policy, region: Region) -> None:
        self.policy, self.region = policy, region
        self._is_trained = policy is self._trained[0]
        self._expiry = policy.schedule.knots.expiry

    def look_ahead(self, centres: Array, targets: list[Target]) -> None:
        """Look up these ticks' rows of the schedule."""
        self._coming = centres, targets
        rows = zip(centres.tolist(), targets, *self.policy.look_up(centres), strict=True)
        self._rows = list(rows)
        self._tangent: tuple[int, Array, Array] | None = None

    def work(self, time: float) -> None:
        """Advance the next schedule, if there is none or the present one is running out."""
        if self.ready and time < self._expiry - WINDOW / 2:
            return
        self.ready = self.ready and time <= self._expiry
        if self._job is None:
            knots = window(self.design, self._reference, time, WINDOW, WINDOW_SPACING)
            self._job = schedule_job(self.design, self._reference, knots, SLICE)
        elif (schedule := jobs.advance(self._job)) is not None:
            policy = Policy.untrained(self.design, schedule, self.policy.box)
            self._use(policy, Region(LOCAL_SHARE * policy.box, 3 * LOCAL_SHARE * policy.box))
            self._job, self.ready = None, True
            self.look_ahead(*self._coming)

    def anticipate(self, index: int, error: Array) -> None:
        """Take the terms beyond the linear gain at this error, if it is small.

        They are of second order, so a tick's change in the error barely moves them.
        """
        self._tangent = None
        if self.policy.distance(error) > SMALL or (feedback := self.feedback(index, error)) is None:
            return
        _, target, linear_parts, damping, _ = self._rows[index]
        mass = self.design.arm.mass_matrix(target.position + error[: self._n])
        gain = mass.dot(dgesv(mass + damping, linear_parts[self._n : 2 * self._n])[2])
        self._tangent = index, feedback - gain.dot(error), gain

    def feedback(self, index: int, error: Array) -> Array | None:
        """`Policy.decide` for one tick, without the terms whose share is negligible."""
        tangent, self._tangent = self._tangent, None
        if tangent is not None and tangent[0] == index:
            return np.asarray(tangent[1] + tangent[2].dot(error))
        bound = self.region.exit if self._engaged else self.region.entry
        self._engaged = self.ready and False not in (np.abs(error) <= bound).tolist()
        if not self._engaged:
            return None
        policy, arm, n = self.policy, self.design.arm, self._n
        centre, target, linear_parts, damping, modes = self._rows[index]
        q = target.position + error[:n]
        needed = arm.inverse_dynamics(q, target.velocity + error[n:], target.acceleration)
        linear = linear_parts.dot(error)
        drift, mass = needed - target.torque, arm.mass_matrix(q)
        cancelled = remainder = drift - linear[:n]
        command = linear[n : 2 * n]
        near = nearness(float(policy.distance(error))) if self._is_trained else 1.0
        if near < 1 - NEGLIGIBLE:
            loads = needed, drift, remainder, linear[2 * n :], mass.dot(error[n:])
            far = policy.far.torque(far_inputs(modes, q, error, loads))
            if spring := policy.spring:
                command = near * command - (1 - near) * spring.gain.dot(error)
                cancelled = drift - near * linear[:n]
                damping = spring.damping + near * (damping - spring.damping)
            command = command + (1 - near) * float(policy.familiarity(error)) * far
        if self._is_trained and near > NEGLIGIBLE:
            command = command + policy.near.torque(near * modes, error, remainder)
        feedback: Array = cancelled + mass.dot(dgesv(mass + damping, command)[2])
        self._last = centre, target, error, feedback
        return feedback

    def critic_state(self) -> CriticState:
        """P and the gain now, and δ = V̇ + r of equation 16 for the quadratic part V = eᵀPe."""
        schedule, arm, n = self.policy.schedule, self.design.arm, self._n
        centre, target, error, feedback = self._last
        value, later = schedule.knots.rows(schedule.value, np.array([centre, centre + 1e-4]))
        gain, cost = (
            schedule.knots.rows(table, np.array([centre]))[0]
            for table in (schedule.optimal, schedule.cost)
        )
        q, v = target.position + error[:n], target.velocity + error[n:]
        a = arm.acceleration(q, v, target.torque + feedback)
        rate = np.concatenate([error[n:], a - target.acceleration])
        both = np.concatenate([error, feedback])
        running = both @ cost @ both
        bellman_error = 2 * error @ value @ rate + error @ (later - value) @ error / 1e-4 + running
        scale = self.design.cost.weights.max()
        return CriticState(
            "rollout", scale * value.ravel(), gain.ravel(), float(scale * bellman_error)
        )
