"""The last step before the driver: no command gets past it unchecked."""

import math

import numpy as np

from adp_controller.limiter import clamp
from adp_controller.safety.limits import Limits
from arm_core.arrays import Array
from arm_core.model.arm import Arm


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
