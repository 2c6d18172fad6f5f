"""The last step before the arm: smooth changes of law, and the torque limits."""

from operator import gt

import numpy as np

from arm_core.arrays import Array

FADE_TIME = 0.1


def clamp(wanted: Array, limit: Array, last: Array, rate_limit: Array, elapsed: float) -> Array:
    """Within ±`limit`, and within `rate_limit`·`elapsed` of `last`: `wanted` itself, if it is."""
    # Nearly always nothing binds, and for a few joints lists tell that sooner than numpy.
    rows = zip(wanted.tolist(), limit.tolist(), last.tolist(), rate_limit.tolist(), strict=True)
    for value, most, before, rate in rows:
        if abs(value) > most or abs(value - before) > rate * elapsed:
            step = rate_limit * max(elapsed, 1e-300)  # an infinite rate times zero would be NaN
            bounded = np.minimum(np.maximum(wanted, -limit), limit)
            return np.minimum(np.maximum(bounded, last - step), last + step)
    return wanted


class TorqueLimiter:
    """Keeps torques within ±`limit`, and their change within `rate_limit` (per second, or None).

    Attributes:
        torque: The last torque that passed, or None before the first.
        saturated: Whether a limit changed it.
        fading: Whether it still holds part of an earlier law's torque.
    """

    def __init__(self, limit: Array, rate_limit: Array | None, tick: float) -> None:
        self.limit, self._limits = limit, limit.tolist()
        self.rate_limit = None if rate_limit is None else np.broadcast_to(rate_limit, limit.shape)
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
        if self.rate_limit is None or self.torque is None:
            beyond = True in map(gt, map(abs, wanted.tolist()), self._limits)
            torque = wanted.clip(-self.limit, self.limit) if beyond else wanted
        else:
            # After lost ticks the driver still sees the whole change within one of its cycles.
            elapsed = min(max(time - self._time, 0.0), self.tick)
            torque = clamp(wanted, self.limit, self.torque, self.rate_limit, elapsed)
        self.saturated = torque is not wanted
        self.torque, self._time = torque, time
        return torque
