"""Demonstrations: the arm is led a little off its reference, and then left to return."""

from dataclasses import dataclass

import numpy as np

from adp_controller.bridge import SHORTEST, Detour, bridge, default_speed
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

LONGEST_SETTLING = 5.0
SETTLED_ERROR = 0.1
VELOCITY_RATIO = 1.5  # the displacement of the velocity over that of the position, in 1/s
PRISMATIC_SHARE = 0.25


@dataclass(frozen=True)
class Excitation:
    """How many demonstrations to give.

    Attributes:
        size: The largest displacement of a joint, in radians; a quarter of it in metres.
        duration: Seconds of each return.
    """

    count: int = 10
    size: float = 0.005
    seed: int = 0
    duration: float = 1.8


class Exciter:
    """Runs an `Excitation`. A return is numbered for one unbroken stretch of optimal control.

    Attributes:
        given: How many returns have been numbered.
        returning: Whether the arm is being displaced, or is on its way back.
        finished: Whether the last is over. It gives up after three tries for each.
        offset: The error [e_q, e_v] with which the last displacement ends.
    """

    def __init__(self, arm: Arm, excitation: Excitation, tick: float) -> None:
        self.arm, self.excitation, self._tick = arm, excitation, tick
        self.given, self.offset = 0, np.zeros(2 * arm.dof)
        self.finished = excitation.count == 0
        self._random = np.random.default_rng(excitation.seed)
        self._tries = 0
        self.interrupt()

    def interrupt(self) -> None:
        """End the present return, and let the arm settle before the next."""
        self._due: float | None = None
        self.returning = False
        self._numbered_ticks = 0

    def number(self, optimal: bool) -> int:
        """The number of a tick on the true reference, or 0."""
        if not (self.returning and optimal):
            self.returning &= not self._numbered_ticks
            return 0
        self.given += not self._numbered_ticks
        self._numbered_ticks += 1
        return self.given

    def retract(self) -> None:
        """Take back the last tick's number."""
        self._numbered_ticks -= 1
        self.given -= not self._numbered_ticks
        self.number(optimal=False)

    def displacement(self, time: float, error: Array, reference: Reference) -> Detour | None:
        """If one is due: a path from the arm's state to a displaced one."""
        arm, n, plan = self.arm, self.arm.dof, self.excitation
        if self._due is None:
            self._due, self._settling = time + LONGEST_SETTLING, True
        if time < self._due and not (self._settling and np.abs(error).max() < SETTLED_ERROR):
            return None
        self.interrupt()
        if self.given >= plan.count or self._tries >= 3 * plan.count:
            self.finished = True
            return None
        q, v, _ = reference.at(time + np.linspace(0.0, 2 * SHORTEST + plan.duration, 50))
        size = plan.size * np.where(arm.prismatic, PRISMATIC_SHARE, 1.0)
        shift = self._draw(size, q.min(axis=0) - arm.lower_limit, arm.upper_limit - q.max(axis=0))
        speed = np.abs(v).max(axis=0)
        room = np.minimum(arm.velocity_limit - speed, 2 * VELOCITY_RATIO * np.abs(shift))
        push = self._draw(VELOCITY_RATIO * size, room, room)
        q, v, a = reference.at(time)
        limit = np.minimum(speed + default_speed(arm), arm.velocity_limit)
        start = (q + error[:n], v + error[n:], a)
        detour = bridge(arm, time, start, reference, limit, (shift, push), self._tick)
        self.offset = np.concatenate([shift, push])
        self._due, self._settling, self.returning = detour.arrival + plan.duration, False, True
        self._tries += 1
        return detour

    def _draw(self, size: Array, below: Array, above: Array) -> Array:
        """Half of `size` to all of it, of either sign, within half of the room on that side."""
        share = self._random.uniform(-0.5, 0.5, self.arm.dof)
        drawn = size * (share + np.copysign(0.5, share))
        cramped = np.abs(drawn) > np.where(drawn > 0, above, below) / 2
        drawn = np.where(cramped, np.copysign(drawn, np.where(above >= below, 1, -1)), drawn)
        return np.clip(drawn, -below.clip(0) / 2, above.clip(0) / 2)
