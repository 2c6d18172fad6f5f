"""The controller: reference, feedforward, feedback law, disturbance observer and limits."""

import logging
import math
from dataclasses import replace

import numpy as np

from adp_controller.bridge import Detour, bridge, default_speed
from adp_controller.excitation import Excitation, Exciter
from adp_controller.feasibility import check_task
from adp_controller.law import ComputedTorque, CriticState, DivergenceError, Law, Outlook
from adp_controller.limiter import TorqueLimiter
from adp_controller.observer import DisturbanceObserver, disturbance_limit
from adp_controller.paper.law import PaperLaw
from adp_controller.rollout.law import RolloutLaw
from adp_controller.rollout.problem import Design
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.limits import Bounds
from arm_core.model.references import Reference, Samples
from arm_core.model.task import Task

logger = logging.getLogger(__name__)

MAX_DELAY = 3
SAME_STATE = 1e-3


class Controller:
    """Turns states into torques. It is ready as soon as it is made, and needs no training.

    Args:
        rate: Ticks per second.
        seed: Of the random starts in `train`.
        torque_limit: Limits, for all joints or for each, that apply where the URDF's are higher.
        torque_rate_limit: The same for the torque's change per second.
        max_delay: Ticks by which torques may act late. Feedback that would be unstable with such
            a delay is slowed; with 0, the gain is the optimal one on every joint.
        excitation: Demonstrations to give, if any.
        bounds: The limits that the default law keeps to, if they are tighter than the URDF's.
        velocity_lag: Seconds by which the velocities that it gets are late. Holding those on the
            reference would put the arm ahead of it, by that time at its speed.

    Attributes:
        disturbance: The estimate that the last torque cancels: the model feels their sum.
        velocity: The last tick's, brought up to date by the reference's acceleration.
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
        bounds: Bounds | None = None,
        velocity_lag: float = 0.0,
    ) -> None:
        self.task, self.arm, self.period = task, task.arm, 1 / rate
        arm, reference = task.arm, task.reference
        limit = np.minimum(arm.torque_limit, math.inf if torque_limit is None else torque_limit)
        check_task(task, limit)
        rate_limit = None if torque_rate_limit is None else np.asarray(torque_rate_limit, float)
        survey = reference.at(reference.survey_times(200))
        needed = np.abs(batch.torques(arm, *survey)).max(axis=0)
        bounds = bounds or Bounds(arm.lower_limit, arm.upper_limit, arm.velocity_limit, limit)
        bounds = replace(bounds, torque=np.minimum(bounds.torque, limit))
        design = Design.for_delay(arm, task.cost, self.period, bounds, max_delay)
        self.law: Law = (PaperLaw if task.law == "paper" else RolloutLaw)(design, reference)
        self._seed, self._velocity_lag = seed, velocity_lag
        self._fallback = ComputedTorque(arm, survey[0][0], self.period, limit)
        self.disturbance_limit = disturbance_limit(arm, needed, limit)
        self._observer = DisturbanceObserver(arm, self.period, self.disturbance_limit)
        self._limiter = TorqueLimiter(limit, rate_limit, self.period)
        self._exciter = Exciter(arm, excitation or Excitation(count=0), self.period)
        self.divergence: str | None = None
        self.reset(0.0, *reference.at(0.0)[:2])

    @property
    def path(self) -> Reference:
        """What it will track from now on: any detour, then the reference. It never changes."""
        return self._detour or self.reference

    @property
    def tracked(self) -> Samples:
        """The reference's q_d, v_d and a_d at the last tick."""
        if self._last_tick is None:
            return self._start
        outlook, index, time = self._last_tick
        return outlook.at(index, time)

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

    def train(self) -> None:
        """Train the default law's far terms, which takes 2 s for two joints and 15 s for seven.

        They serve after a large push, for the 0.15 s until the return from it has been planned.
        """
        if isinstance(self.law, RolloutLaw):
            self.law.train(self._seed, in_background=False)

    def train_in_background(self) -> None:
        """The same in a process of idle priority. When it ends depends on the machine's load."""
        if isinstance(self.law, RolloutLaw):
            self.law.train(self._seed, in_background=True)

    def reset(self, time: float, q: Array, v: Array, torque: Array | None = None) -> None:
        """Start afresh on the task's reference. The rate limit starts from `torque`, if given.

        Unless `join` follows, the first tick plans the return from its state, in some 10 ms.
        """
        self._observer.reset()
        self._limiter.reset(time - self.period, torque)
        self._last_tick: tuple[Outlook, int, float] | None = None
        self._start: Samples = (np.array(q, float), np.array(v, float), np.zeros(self.arm.dof))
        self.disturbance, self.velocity = self._observer.estimate, self._start[1]
        self.falling_back = self._warned = False
        self.demonstration = 0
        self._used_law: bool | None = None
        self._unobserved: tuple[float, Array, Array] | None = None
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

    def prepare(self) -> None:
        """Optional: do now the share of the next tick that needs no state, to cut its latency."""
        self._aim(self._time + self.period)

    def _aim(self, time: float) -> int:
        """Finish with the last tick, and return this one's index in the outlook."""
        detour = self._detour
        if self._unobserved is not None:
            self._observer.update(*self._unobserved)
            self._unobserved = None
            self.law.work(time)
            if not (self._exciter.finished or detour or (self._used_law and self.law.probing)):
                self._excite()
        if self._detour is not None and time + self.period / 2 >= self._detour.arrival:
            self._detour = None
        index = self._outlook.nearest(time) if self._detour is detour else None
        if index is None:
            self._look_ahead(time)
        return index or 0

    def _excite(self) -> None:
        if self._error is not None:
            self._detour = self._exciter.displacement(self._time, self._error, self.reference)
        if self._detour is not None:
            self.law.expect(self._detour.arrival, self._exciter.offset, at_once=False)

    def _look_ahead(self, time: float) -> None:
        self._outlook = Outlook(self.arm, self.path, time, self.period)
        self.law.look_ahead(self._outlook)

    def tick(self, time: float, q: Array, v: Array) -> Array:
        """The total torque (n,), with gravity and within the limits, to hold until the next tick.

        Args:
            time: Seconds on the reference's clock. Ticks may be lost or unevenly spaced.
            q, v: A finite state, (n,) each.
        """
        index = self._aim(time)
        outlook, self.disturbance = self._outlook, self._observer.estimate
        if self._velocity_lag:
            v = v + self._velocity_lag * outlook.targets.acceleration[index]
        state, self.velocity = np.concatenate((q, v)), v
        error = state - outlook.state(index, time)
        torque = None
        if self._detour is None and self.divergence is None:
            if self._used_law is None:
                self.law.expect(time, error, at_once=True)
            try:
                torque = self.law.torque(index, error)
            except DivergenceError as divergence:
                self.divergence = str(divergence)
                logger.error("%s; computed torque takes over", divergence)
        if (torque is not None) is not self._used_law:
            self._change_law(time, torque is not None)
        if torque is None:
            torque = self._fallback.torque(outlook.targets.row(index), error)
        torque = self._limiter.apply(time, torque - self.disturbance)

        self.falling_back = not self._used_law and self._detour is None
        self._time, self._error, self._unobserved = time, error, (time, state, torque)
        self._last_tick = outlook, index, time
        self.demonstration = 0 if self._exciter.finished or self._detour else self._number()
        return torque

    def applied(self, torque: Array) -> None:
        """Report that a later stage changed the last tick's torque to this one."""
        if self._unobserved is not None:
            self._unobserved = (*self._unobserved[:2], torque)
        self._limiter.torque, self._limiter.saturated = torque, True
        if self.demonstration:
            self._exciter.retract()
            self.demonstration = 0

    def _change_law(self, time: float, to_law: bool) -> None:
        # A return from a displacement must be optimal from its first tick, so it does not fade.
        if self._used_law is not None and not (to_law and self._exciter.returning):
            self._limiter.fade()
        self._used_law = to_law
        if not (to_law or self._detour or self.divergence or self._warned) and self.law.ready:
            self._warned = True
            logger.warning(
                "At %.2f s the error is outside the actor's working range; "
                "falling back to computed torque until it is inside",
                time,
            )

    def _number(self) -> int:
        limited = self._limiter.saturated or self._limiter.fading or self.law.limited
        return self._exciter.number(not (limited or self.falling_back or self.law.probing))
