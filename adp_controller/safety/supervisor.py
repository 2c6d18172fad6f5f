"""The one place that decides what a driver is sent. The controller and the guard each have one."""

import math
from collections.abc import Callable

import numpy as np

from adp_controller.profile import Profile
from adp_controller.safety.limits import Limits
from adp_controller.safety.output import CommandLimiter
from adp_controller.safety.states import StateMonitor
from adp_controller.safety.stop import DampedStop
from arm_core.arrays import Array
from arm_core.model.arm import Arm

STATE_TIMEOUT = 0.05

Law = Callable[[float, Array, Array], Array]


class Supervisor:
    """Silent at first; then either passes on a law's torques, or stops the arm and holds it.

    Attributes:
        law: Maps a stamp, position and velocity to a total torque, while tracking.
        stop: The damped stop, while holding.
        fault: Why it stopped. It stays until cleared, and the first reason is the one kept.
        disturbance: The latest estimate of the torque from outside the model, for the stop.
        silence: Seconds since the last state, as counted by `wait`.
    """

    def __init__(self, arm: Arm, profile: Profile) -> None:
        self.arm = arm
        self.limits = Limits.of(arm, profile)
        self.states = StateMonitor(arm, self.limits.period)
        self.output = CommandLimiter(arm, self.limits, profile.adds_gravity)
        self.law: Law | None = None
        self.stop: DampedStop | None = None
        self.fault = ""
        self.disturbance: Array = np.zeros(arm.dof)
        self.silence = math.inf
        self._unanswered = 0.0
        self._unknown = np.full(arm.dof, np.nan)
        self._trusted = (self._unknown, self._unknown)

    @property
    def commanding(self) -> bool:
        """Whether it sends anything."""
        return self.law is not None or self.stop is not None

    @property
    def has_states(self) -> bool:
        """Whether the newest state is fresh and sound."""
        return self.silence < STATE_TIMEOUT and not self.states.problem

    def track(self, law: Law) -> None:
        """Answer states with `law` from now on."""
        self.law, self.stop = law, None

    def hold(self, fault: str = "") -> None:
        """Stop the arm and hold it from now on."""
        self.fault = self.fault or fault
        self.law = None
        if self.stop is None:
            self.stop = DampedStop(self.arm, self.limits, *self._trusted, self.disturbance)

    def law_failed(self, error: Exception) -> None:
        """Whatever the law does wrong, the arm must stop."""
        self.hold(f"the control law failed: {type(error).__name__}: {error}")

    def take_over(self, command: Array, fault: str) -> None:
        """Hold an arm that something else left with `command`."""
        self.output.resume(command, self._trusted[0])
        self.hold(fault)

    def release(self, fault: str = "") -> None:
        """Fall silent, because something else has the arm."""
        self.fault = self.fault or fault
        self.law = self.stop = None

    def answer(
        self, stamp: float, now: float, position: Array, velocity: Array, wall_time: float
    ) -> Array | None:
        """Take a state that arrived at `now` on the driver's clock, and return the command."""
        states = self.states
        last_stamp = states.stamp
        if not states.accept(stamp, now, position, velocity):
            return None
        q, v = states.position, states.velocity
        self.silence = self._unanswered = 0.0
        if not states.problem:
            self._trusted = (q, v)
        if self.law is not None:
            if states.problem:
                self.hold(states.problem)
            else:
                try:
                    return self.output.limit(self.law(stamp, q, v), q, wall_time)
                except Exception as error:
                    self.law_failed(error)
        period = self.limits.period
        elapsed = stamp - last_stamp
        return self._brake(q, v, elapsed if 0 < elapsed < 5 * period else period, wall_time)

    def wait(self, elapsed: float, wall_time: float) -> Array | None:
        """Let time pass. Once states have stopped, return the commands that brake without them."""
        self.silence += elapsed
        self._unanswered += elapsed
        if self.silence < STATE_TIMEOUT or not self.commanding:
            return None
        self.hold(f"no state has arrived for {1000 * STATE_TIMEOUT:.0f} ms")
        elapsed, self._unanswered = min(self._unanswered, 2 * STATE_TIMEOUT), 0.0
        return self._brake(self._unknown, self._unknown, elapsed, wall_time)

    def park(self, wall_time: float) -> Array | None:
        """The command to leave with the driver for good: the mean torque that held the arm."""
        if self.stop is None:
            return None
        return self.output.limit(self.stop.holding_torque, self.stop.position, wall_time)

    def _brake(self, q: Array, v: Array, elapsed: float, wall_time: float) -> Array | None:
        if self.stop is None:
            return None
        torque = self.stop.torque(q, v, self.output.torque, elapsed)
        return self.output.limit(torque, self.stop.position, wall_time)
