"""The last step before the arm: smooth changes of law, and the torque limits."""

import numpy as np

from arm_model.arrays import Array

FADE_TIME = 0.1


class TorqueLimiter:
    """Keeps torques within ±`limit`, and their change within `rate_limit` (per second, or None).

    Attributes:
        torque: The last torque that passed, or None before the first.
        saturated: Whether a limit changed it.
        fading: Whether it still holds part of an earlier law's torque.
    """

    def __init__(self, limit: Array, rate_limit: Array | None, tick: float) -> None:
        self.limit, self._negative_limit = limit, -limit
        self.rate_limit = rate_limit
        self.tick = tick
        self.reset(-np.inf, None)

    def reset(self, time: float, torque: Array | None) -> None:
        """Start from the torque that the arm has had since `time`, if it is known."""
        self.torque = None if torque is None else np.clip(torque, -self.limit, self.limit)
        self.saturated = self.fading = False
        self._time = time
        self._offset: Array | None = None
        self._fade_end = 0.0

    def fade(self) -> None:
        """Make the next torque equal the last, and let the difference die away."""
        self.fading, self._offset = self.torque is not None, None

    def apply(self, time: float, wanted: Array) -> Array:
        """The torque to send."""
        if self.fading and self.torque is not None:
            if self._offset is None:
                self._offset, self._fade_end = self.torque - wanted, time + FADE_TIME
            left = min(max((self._fade_end - time) / FADE_TIME, 0.0), 1.0)
            wanted, self.fading = wanted + left * left * (3 - 2 * left) * self._offset, left > 0
        torque = np.minimum(np.maximum(wanted, self._negative_limit), self.limit)
        if self.rate_limit is not None and self.torque is not None:
            # After lost ticks the driver still sees the whole change within one of its cycles.
            step = self.rate_limit * min(max(time - self._time, 0.0), self.tick)
            torque = np.minimum(np.maximum(torque, self.torque - step), self.torque + step)
        self.saturated = torque.tolist() != wanted.tolist()
        self.torque, self._time = torque, time
        return torque
