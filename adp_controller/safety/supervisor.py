"""The one place that decides what a driver is sent. The controller and the guard each have one.

States are judged on their way in, and no command gets out unchecked.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from adp_controller.limiter import clamp
from adp_controller.profile import Limits, Profile
from adp_controller.safety.stop import DampedStop
from arm_core.arrays import Array
from arm_core.model.arm import Arm

# A change of position, in rad or m, beyond what the velocity explains.
JUMP = 0.03
# Seconds between two stamps beyond which the arm may have gone anywhere.
LONGEST_GAP = 0.1
RATE_WINDOW = 0.5
STATE_TIMEOUT = 0.05

Law = Callable[[float, Array, Array], Array]


class StateMonitor:
    """Unwraps continuous joints, and notices NaN, jumps and stamps out of order.

    An arm cannot jump, so a jump is taken out of all later readings until `forget_jumps`.

    Attributes:
        position: The newest reading, NaN for a joint whose reading is not finite.
        velocity: Likewise.
        problem: What is wrong with the newest reading, or "".
    """

    def __init__(self, arm: Arm, period: float) -> None:
        self._arm = arm
        self._period = period
        self.stamp = math.nan
        self.position: Array = np.full(arm.dof, np.nan)
        self.velocity: Array = np.full(arm.dof, np.nan)
        self.problem = ""
        self._reading = self.position
        self._last_finite = self.position
        self._turns = np.zeros(arm.dof)
        self._offset = np.zeros(arm.dof)
        self._arrivals: deque[float] = deque(maxlen=round(2 * RATE_WINDOW / period))

    def accept(self, stamp: float, now: float, position: Array, velocity: Array) -> bool:
        """Take a reading that arrived at `now`. Return False if it repeats the last stamp."""
        gap = stamp - self.stamp
        if gap == 0:
            return False
        self.stamp, self.problem = stamp, ""
        self._arrivals.append(now)
        # On the way to each command, and for a few joints, lists are quicker than numpy.
        if (
            0 < gap < LONGEST_GAP
            and math.isfinite(sum(velocity.tolist()))
            and math.dist(position.tolist(), self._reading.tolist()) < JUMP
        ):
            self._reading = self._last_finite = position
        else:
            velocity = self._examine(gap, position, velocity)
        self.position, self.velocity = self._reading + self._offset, velocity
        return True

    def rate(self, now: float) -> float:
        """Readings per second over the last `RATE_WINDOW`."""
        while self._arrivals and not now - RATE_WINDOW <= self._arrivals[0] <= now:
            self._arrivals.popleft()
        return len(self._arrivals) / RATE_WINDOW

    def rate_known(self, now: float) -> bool:
        """Whether readings have been coming for most of a `RATE_WINDOW`."""
        return self.rate(now) > 0 and now - self._arrivals[0] > 0.75 * RATE_WINDOW

    def forget_jumps(self) -> None:
        """Trust the driver's positions again."""
        self._offset = self._turns.copy()
        self.position = self._reading + self._offset

    def _examine(self, gap: float, position: Array, velocity: Array) -> Array:
        joints = self._arm.joints
        finite = np.isfinite(position) & np.isfinite(velocity)
        position, velocity = np.where(finite, [position, velocity], np.nan)
        turns = np.nan_to_num(np.round((position - self._last_finite) / math.tau))
        wrap = math.tau * turns * self._arm.continuous
        change = position - self._reading - wrap
        speed = np.maximum(np.abs(velocity), np.abs(self.velocity))
        jumped = np.abs(change) > JUMP + 2 * speed * max(gap, 2 * self._period)
        if abs(gap) >= LONGEST_GAP:
            jumped[:] = False
        self._turns -= wrap
        self._offset = self._offset - wrap - np.where(jumped, change, 0)
        self._reading = position
        self._last_finite = np.where(finite, position, self._last_finite)
        if not finite.all():
            self.problem = f"the state of joint '{joints[finite.argmin()]}' is NaN or infinite"
        elif gap < 0:
            self.problem = f"the states' stamps went back in time by {-gap:.3g} s"
        elif gap >= LONGEST_GAP:
            self.problem = f"the states' stamps jumped ahead by {gap:.3g} s"
        elif jumped.any():
            joint = jumped.argmax()
            self.problem = f"the position of joint '{joints[joint]}' jumped by {change[joint]:.3g}"
        return velocity


class CommandLimiter:
    """Turns a torque into a finite command within the torque and torque-rate limits.

    Attributes:
        command: The last command, which the driver is holding.
        limited: Whether a limit changed it.
    """

    def __init__(self, arm: Arm, limits: Limits, adds_gravity: bool) -> None:
        self._arm = arm
        self._limits = limits
        self._adds_gravity = adds_gravity
        self._no_rate_limit = np.full(arm.dof, np.inf)
        self._gravity: Array = np.zeros(arm.dof)
        self._sent_at = -math.inf
        self.command: Array = np.zeros(arm.dof)
        self.limited = False

    @property
    def torque(self) -> Array:
        """What the joints get: the command, and gravity if the robot adds it."""
        return self.command + self._gravity

    def resume(self, command: Array, position: Array) -> None:
        """Go on from a command that something else left with the driver."""
        self.command = np.clip(command, -self._limits.torque, self._limits.torque)
        if self._adds_gravity:
            self._gravity = self._arm.gravity(position)

    def limit(self, torque: Array, position: Array, wall_time: float) -> Array:
        """Return the command for a total `torque`.

        Commands that follow each other quickly may reach the driver in one of its cycles, so the
        allowed change is that of one period, or of the time since the last command if that is less.

        Raises:
            ValueError: If `torque` is not a finite number for each joint.
        """
        if torque.shape != self.command.shape or not math.isfinite(sum(torque.tolist())):
            raise ValueError(f"the torque is not one finite number per joint: {torque}")
        limits, wanted = self._limits, torque
        if self._adds_gravity:
            self._gravity = self._arm.gravity(position)
            torque = clamp(torque, limits.torque, torque, self._no_rate_limit, 1.0)
            wanted = torque - self._gravity
        elapsed = 0.999 * min(limits.period, wall_time - self._sent_at)
        self.command = clamp(wanted, limits.torque, self.command, limits.torque_rate, elapsed)
        self.limited, self._sent_at = self.command is not wanted, wall_time
        return self.command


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
