"""The controller: reference, feedforward, feedback law, disturbance observer and limits."""

import logging
import math

import numpy as np

from adp_controller.bridge import Detour, bridge, default_speed
from adp_controller.computed_torque import ComputedTorque
from adp_controller.excitation import Excitation, Exciter
from adp_controller.feasibility import check_task
from adp_controller.law import CriticState, DivergenceError, Law
from adp_controller.laws import make_law
from adp_controller.limiter import TorqueLimiter
from adp_controller.observer import DisturbanceObserver, disturbance_limit
from adp_controller.outlook import Outlook
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import Reference, Samples
from arm_core.model.task import Task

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
        self.divergence: str | None = None
        self.reset(0.0, *reference.at(0.0)[:2])

    @property
    def path(self) -> Reference:
        """What it will track from now on: any detour, then the reference. It never changes."""
        return self._detour or self.reference

    @property
    def saturated(self) -> bool:
        """Whether the torque limit or its rate limit changed the last torque."""
        return self._limiter.saturated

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
        start = self.path.at(time)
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

    def _switch(self, reference: Reference, detour: Detour | None) -> None:
        self.reference, self._detour, self._error = reference, detour, None
        self.law.follow(reference)
        self._exciter.interrupt()
        self._look_ahead(self._time + self.period)

    def prepare(self, anticipate: bool = False) -> None:
        """Optional: do now the share of the next tick that needs no state, to cut its latency.

        Args:
            anticipate: Also take the law's nonlinear terms at the last error, which leaves the next
                tick one matrix product. This changes the torque slightly.
        """
        index = self._aim(self._time + self.period)
        if anticipate and self._used_law and self._detour is None and self._error is not None:
            self.law.anticipate(index, self._error)

    def _aim(self, time: float) -> int:
        """Finish with the last tick, and return this one's index in the outlook."""
        detour = self._detour
        if self._unobserved is not None:
            self._observer.update(*self._unobserved)
            self._unobserved = None
            self.law.work(time)
            waiting = self._exciter.finished or detour or (self._used_law and self.law.probing)
            if not waiting and self._error is not None:
                self._detour = self._exciter.displacement(self._time, self._error, self.reference)
        if self._detour is not None and time >= self._detour.arrival:
            self._detour = None
        index = self._outlook.nearest(time) if self._detour is detour else None
        if index is None:
            self._look_ahead(time)
        return index or 0

    def _look_ahead(self, time: float) -> None:
        self._outlook = Outlook(self.arm, self.path, time, self.period)
        self.law.look_ahead(self._outlook.centres, self._outlook.targets)

    def tick(self, time: float, q: Array, v: Array) -> Array:
        """The total torque, with gravity and within the limits, to hold until the next tick.

        Args:
            time: Seconds on the reference's clock. Ticks may be lost or unevenly spaced.
            q, v: A finite state. The controller keeps these arrays, so do not change them later.
        """
        index = self._aim(time)
        target, self.disturbance = self._outlook.targets[index], self._observer.estimate
        self.tracked = position, velocity, _ = self._outlook.at(index, time)
        error = np.concatenate((q - position, v - velocity))
        feedback = None if self._detour or self.divergence else self._ask_law(index, error)
        if (feedback is not None) is not self._used_law:
            self._change_law(time, feedback is not None)
        if feedback is None:
            feedback = self._fallback.feedback(target, error)
        torque = self._limiter.apply(time, target.torque + feedback - self.disturbance)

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

    def _ask_law(self, index: int, error: Array) -> Array | None:
        try:
            return self.law.feedback(index, error)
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
