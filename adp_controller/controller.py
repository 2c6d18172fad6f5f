"""The controller: reference, feedforward, feedback law, disturbance observer and limits."""

import logging
import math

import numpy as np

from adp_controller.bridge import bridge, default_speed
from adp_controller.computed_torque import ComputedTorque
from adp_controller.excitation import Excitation, Exciter
from adp_controller.feasibility import check_task
from adp_controller.law import CriticState, DivergenceError, Law, Target
from adp_controller.laws import make_law
from adp_controller.limiter import TorqueLimiter
from adp_controller.observer import DisturbanceObserver, disturbance_limit
from arm_model import batch
from arm_model.arrays import Array
from arm_model.references import Reference, Samples
from arm_model.task import Task

logger = logging.getLogger(__name__)

MAX_DELAY = 3
SAME_STATE = 1e-3


class Controller:
    """Turns states into torques. Making one trains its policy, or loads it from the cache.

    Args:
        rate: Ticks per second.
        torque_limit: Limits, for all joints or for each, that apply where the URDF's are higher.
        torque_rate_limit: The same for the torque's change per second.
        max_delay: Ticks by which torques may act late. Feedback that would be unstable with such
            a delay is slowed; with 0, the gain is the optimal one on every joint.
        excitation: Demonstrations to give, if any.

    Attributes:
        tracked: The reference's q_d, v_d and a_d at the last tick.
        disturbance: The estimate that the last torque cancels: the model feels their sum.
        disturbance_limit: Where that estimate stops, as it does against an obstacle.
        falling_back: Whether computed torque stood in because the law was not to be trusted.
        demonstration: The last tick's demonstration number, or 0.
        divergence: Why the law was given up for good, or None.
    """

    def __init__(
        self,
        task: Task,
        rate: float = 500.0,
        seed: int = 0,
        torque_limit: Array | float | None = None,
        torque_rate_limit: Array | float | None = None,
        max_delay: int = MAX_DELAY,
        excitation: Excitation | None = None,
    ) -> None:
        self.task, self.arm, self.period = task, task.arm, 1 / rate
        arm, reference = task.arm, task.reference
        limit = np.minimum(arm.torque_limit, math.inf if torque_limit is None else torque_limit)
        check_task(task, limit)
        rate_limit = None if torque_rate_limit is None else np.asarray(torque_rate_limit, float)
        survey = reference.at(reference.survey_times(200))
        needed = np.abs(batch.torques(arm, *survey)).max(axis=0)
        self.law: Law = make_law(task, self.period, limit, max_delay, seed)
        self._fallback = ComputedTorque(arm, survey[0][0], self.period, limit)
        self.disturbance_limit = disturbance_limit(arm, needed, limit)
        self._observer = DisturbanceObserver(arm, self.period, self.disturbance_limit)
        self._limiter = TorqueLimiter(limit, rate_limit, self.period)
        self._exciter = Exciter(arm, excitation or Excitation(count=0))
        self._start_and_centre = np.array([0.0, self.period / 2])
        self.divergence: str | None = None
        self.reset(0.0, *reference.at(0.0)[:2])

    @property
    def saturated(self) -> bool:
        """Whether the torque limit or its rate limit changed the last torque."""
        return self._limiter.saturated

    @property
    def joining(self) -> bool:
        """Whether the arm is on a path to the reference, or to a displacement from it."""
        return self._detour is not None

    @property
    def finished(self) -> bool:
        """Whether the excitation is over."""
        return self._exciter.finished

    @property
    def demonstrations(self) -> int:
        """How many demonstrations have begun."""
        return self._exciter.given

    def critic_state(self) -> CriticState:
        """The law's weights and Bellman error."""
        return self.law.critic_state()

    def reset(self, time: float, q: Array, v: Array, torque: Array | None = None) -> None:
        """Start afresh on the task's reference. The rate limit starts from `torque`, if given."""
        self._observer.reset()
        self._limiter.reset(time - self.period, torque)
        self.tracked: Samples = (np.array(q, float), np.array(v, float), np.zeros(self.arm.dof))
        self.disturbance = self._observer.estimate
        self.falling_back = self._warned = False
        self.demonstration = 0
        self._used_law: bool | None = None
        self._unobserved: tuple[float, Array, Array, Array] | None = None
        self._error: Array | None = None
        self._time = time - self.period
        self._switch(self.task.reference, None)

    def follow(self, reference: Reference, speed_limit: Array | None = None) -> None:
        """Track another reference, on the same clock. The caller checks it against the limits.

        If it does not start where the present one is, a path within `speed_limit` leads onto it.
        """
        time = self._time + self.period
        start = (self._detour or self.reference).at(time)
        detour = None
        if np.abs(np.subtract(reference.at(time)[:2], start[:2])).max() > SAME_STATE:
            speed = default_speed(self.arm) if speed_limit is None else speed_limit
            detour = bridge(self.arm, time, start, reference, speed)
        self._switch(reference, detour)
        self._limiter.fade()

    def join(self, time: float, q: Array, speed_limit: Array | float) -> None:
        """Hold `q`, and move from there onto the task's reference within those joint speeds."""
        rest = np.zeros(self.arm.dof)
        speed = np.minimum(speed_limit, self.arm.velocity_limit)
        start = (np.array(q, float), rest, rest)
        self._time = time - self.period
        self._switch(self.task.reference, bridge(self.arm, time, start, self.task.reference, speed))

    def _switch(self, reference: Reference, detour: tuple[Reference, float] | None) -> None:
        self.reference = reference
        self._detour, self._arrival = detour or (None, -math.inf)
        self.law.follow(reference)
        self._exciter.interrupt()
        self._error = None
        self._aim(self._time + self.period)

    def prepare(self) -> None:
        """Optional: do now the share of the next tick that needs no state, to cut its latency."""
        if self._unobserved is not None:
            self._digest()
            self._aim(self._time + self.period)

    def _digest(self) -> None:
        """Take the last tick into the observer and the excitation."""
        if self._unobserved is not None:
            self._observer.update(*self._unobserved)
            self._unobserved, self._aimed_at = None, math.inf
        if not self._exciter.finished and self._detour is None and self._error is not None:
            detour = self._exciter.displacement(self._time, self._error, self.reference)
            self._detour, self._arrival = detour or (None, -math.inf)

    def _aim(self, time: float) -> None:
        if time >= self._arrival:
            self._detour = None
        q, v, a = (self._detour or self.reference).at(time + self._start_and_centre)
        self._aimed_at, self._aimed = time, (q[0], v[0], a[0])
        q, v, a = q[1], v[1], a[1]
        self._target = Target(q, v, a, self.arm.inverse_dynamics(q, v, a))
        self._feedforward = self._target.torque - self._observer.estimate
        self.law.prepare(time, self._target)

    def tick(self, time: float, q: Array, v: Array) -> Array:
        """The total torque, with gravity and within the limits, to hold until the next tick.

        Args:
            time: Seconds on the reference's clock. Ticks may be lost or unevenly spaced.
            q, v: A finite state. The controller keeps these arrays, so do not change them later.
        """
        if self._unobserved is not None:
            self._digest()
        if not abs(time - self._aimed_at) < self.period / 4:
            self._aim(time)
        position, velocity, acceleration = self._aimed
        if abs(late := time - self._aimed_at) > 1e-9:
            position, velocity = position + late * velocity, velocity + late * acceleration
        error = np.concatenate((q - position, v - velocity))
        feedback = None if self._detour or self.divergence else self._ask_law(error)
        if (feedback is not None) is not self._used_law:
            self._change_law(time, feedback is not None)
        if feedback is None:
            feedback = self._fallback.feedback(self._target, error)
        torque = self._limiter.apply(time, self._feedforward + feedback)

        self.tracked, self.disturbance = (position, velocity, acceleration), self._observer.estimate
        self.falling_back = not self._used_law and self._detour is None
        self._time, self._error, self._unobserved = time, error, (time, q, v, torque)
        self.demonstration = self._number()
        return torque

    def applied(self, torque: Array) -> None:
        """Report that a later stage changed the last tick's torque to this one."""
        if self._unobserved is not None:
            self._unobserved = (*self._unobserved[:3], torque)
        self._limiter.torque, self._limiter.saturated = torque, True
        if self.demonstration:
            self._exciter.retract()
            self.demonstration = 0

    def _ask_law(self, error: Array) -> Array | None:
        try:
            return self.law.feedback(error)
        except DivergenceError as divergence:
            self.divergence = str(divergence)
            logger.error("%s; computed torque takes over", divergence)
            return None

    def _change_law(self, time: float, to_law: bool) -> None:
        # A return from a displacement must be optimal from its first tick, so it does not fade.
        if self._used_law is not None and not (to_law and self._exciter.returning):
            self._limiter.fade()
        self._used_law = to_law
        if not (to_law or self._detour or self.divergence or self._warned) and self.law.ready:
            self._warned = True
            logger.warning(
                "At %.2f s the error is outside the policy's validated region; "
                "falling back to computed torque until it is inside",
                time,
            )

    def _number(self) -> int:
        if self._exciter.finished or self._detour:
            return 0
        limited = self._limiter.saturated or self._limiter.fading
        return self._exciter.number(not (limited or self.falling_back or self.law.probing))
