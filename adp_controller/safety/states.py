"""Judging the states that a driver sends."""

import math
from collections import deque

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

# A change of position, in rad or m, beyond what the velocity explains.
JUMP = 0.03
# Seconds between two stamps beyond which the arm may have gone anywhere.
LONGEST_GAP = 0.1
RATE_WINDOW = 0.5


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
