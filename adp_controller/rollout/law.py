"""The default law, one tick at a time."""

import numpy as np
from scipy.linalg.lapack import dgesv

from adp_controller.law import CriticState, Target
from adp_controller.rollout import jobs
from adp_controller.rollout.policy import Policy, Region, far_inputs, nearness
from adp_controller.rollout.schedule import schedule_job, window
from arm_model.arrays import Array
from arm_model.references import Reference

# Schedules that are made between ticks: their seconds, knot spacing, and knots in a slice.
WINDOW, WINDOW_SPACING, SLICE = 6.0, 0.064, 4
# Their policy is LQR, which serves in this share of the working range.
LOCAL_SHARE = 0.15
NEGLIGIBLE = 1e-7


class RolloutLaw:
    """Runs a trained policy, and LQR on references or at times that it was not trained for."""

    probing = False

    def __init__(self, policy: Policy, region: Region, reference: Reference) -> None:
        self.design = policy.design
        self._trained = policy, region, reference
        self._n = self.design.arm.dof
        self._error = np.zeros(2 * self._n)
        self._feedback = np.zeros(self._n)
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
        schedule = policy.schedule
        tables = (np.hstack([schedule.slope, schedule.gain, schedule.optimal]), schedule.damping)
        self._table = np.hstack([*(t.reshape(len(t), -1) for t in tables), policy.modes])
        self._is_trained = policy is self._trained[0]

    def prepare(self, time: float, target: Target) -> None:
        """Look up the tick's row of the schedule."""
        if not self.ready or time > self.policy.schedule.knots.expiry - WINDOW / 2:
            self._extend_schedule(time)
        n = self._n
        self._centre, self._target = time + self.design.tick / 2, target
        row = self.policy.schedule.knots.row(self._table, self._centre)
        self._linear = row[: 6 * n * n].reshape(3 * n, 2 * n)
        self._damping, self._modes = row[6 * n * n : 7 * n * n].reshape(n, n), row[7 * n * n :]

    def _extend_schedule(self, time: float) -> None:
        self.ready = self.ready and time <= self.policy.schedule.knots.expiry
        if self._job is None:
            knots = window(self.design, self._reference, time, WINDOW, WINDOW_SPACING)
            self._job = schedule_job(self.design, self._reference, knots, SLICE)
        elif (schedule := jobs.advance(self._job)) is not None:
            policy = Policy.untrained(self.design, schedule, self.policy.box)
            self._use(policy, Region(LOCAL_SHARE * policy.box, 3 * LOCAL_SHARE * policy.box))
            self._job, self.ready = None, True

    def feedback(self, error: Array) -> Array | None:
        """`Policy.decide` for one tick, with all that needs no state done beforehand."""
        bound = self.region.exit if self._engaged else self.region.entry
        self._engaged = self.ready and False not in (np.abs(error) <= bound).tolist()
        if not self._engaged:
            return None
        arm, n, target = self.design.arm, self._n, self._target
        q = target.position + error[:n]
        needed = arm.inverse_dynamics(q, target.velocity + error[n:], target.acceleration)
        linear = self._linear.dot(error)
        remainder, command = needed - target.torque - linear[:n], -linear[n : 2 * n]
        if self._is_trained:
            near = nearness(float(self.policy.distance(error)))
            if near > NEGLIGIBLE:
                command += near * self.policy.near.torque(self._modes, error, remainder)
            if near < 1 - NEGLIGIBLE:
                inputs = far_inputs(self._modes, q, error, remainder, linear[2 * n :])
                command += (1 - near) * self.policy.far.torque(inputs)
        mass = arm.mass_matrix(q)
        self._error = error
        self._feedback = remainder + mass.dot(dgesv(mass + self._damping, command)[2])
        return self._feedback

    def critic_state(self) -> CriticState:
        """P and the gain now, and δ = V̇ + r of equation 16 for the quadratic part V = eᵀPe."""
        schedule, arm, n = self.policy.schedule, self.design.arm, self._n
        error, target, knots = self._error, self._target, self.policy.schedule.knots
        value, gain = (
            knots.row(table, self._centre) for table in (schedule.value, schedule.optimal)
        )
        ageing = (knots.row(schedule.value, self._centre + 1e-4) - value) / 1e-4
        q, v = target.position + error[:n], target.velocity + error[n:]
        a = arm.acceleration(q, v, target.torque + self._feedback)
        rate = np.concatenate([error[n:], a - target.acceleration])
        both = np.concatenate([error, self._feedback])
        running = both @ knots.row(schedule.cost, self._centre) @ both
        bellman_error = 2 * error @ value @ rate + error @ ageing @ error + running
        scale = self.design.cost.weights.max()
        return CriticState(
            "rollout", scale * value.ravel(), gain.ravel(), float(scale * bellman_error)
        )
