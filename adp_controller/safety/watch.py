"""The agreement between controller and guard, which keeps them from commanding at once.

The controller sends a heartbeat every `BEAT`. After `TAKEOVER` without one, the guard takes the arm
and ignores that activation for good. A controller that finds it has been silent for `LEASE` sends
no command until the guard has answered a later heartbeat.
"""

import math

BEAT = 0.005
LEASE = 0.030
TAKEOVER = 0.035
STATUS_PERIOD = 0.1
GUARD_TIMEOUT = 0.5


class Stopwatch:
    """Counts only the time in which its process ran, so that its own stall blames no one else."""

    def __init__(self) -> None:
        self._last = math.inf

    def lap(self, now: float) -> float:
        """Seconds since the last call, which should have been a `BEAT` ago."""
        elapsed, self._last = now - self._last, now
        return min(max(elapsed, 0.0), 2 * BEAT)


class Lease:
    """The controller's side.

    Attributes:
        stalls: How often the lease has run out.
        guard_silence: Seconds since the guard last said that it is ready.
        guard_absence: Seconds since it said anything, as it still does while it exits.
    """

    def __init__(self) -> None:
        self.stalls = 0
        self.guard_silence = self.guard_absence = math.inf
        self._confirmed = 0
        self._renewed = math.inf
        self._stopwatch = Stopwatch()

    def renew(self, now: float) -> None:
        """Call this just before each heartbeat."""
        if now - self._renewed > LEASE:
            self.stalls += 1
        self._renewed = now
        elapsed = self._stopwatch.lap(now)
        self.guard_silence += elapsed
        self.guard_absence += elapsed

    def hear(self, ready: bool, stalls: int) -> None:
        """Take the guard's status."""
        self._confirmed, self.guard_absence = stalls, 0.0
        if ready:
            self.guard_silence = 0.0

    def holds(self, now: float) -> bool:
        """Whether the guard is sure not to have taken over unannounced."""
        return now - self._renewed <= LEASE and self._confirmed == self.stalls


class Watch:
    """The guard's side.

    Attributes:
        taken_from: The activation that the arm was taken from, or 0 while it only watches.
    """

    def __init__(self) -> None:
        self.taken_from = 0
        self._activation = 0
        self._silence = 0.0
        self._stopwatch = Stopwatch()

    @property
    def armed(self) -> bool:
        """Whether any controller has ever commanded."""
        return self._activation != 0

    def hear(self, activation: int, now: float) -> bool:
        """Take the heartbeat of a controller that commands. Return whether the arm is its own."""
        if activation == self.taken_from:
            return False
        self._activation, self.taken_from, self._silence = activation, 0, 0.0
        self._stopwatch.lap(now)
        return True

    def expired(self, now: float) -> bool:
        """Call this every `BEAT`. True, once, when the guard must take over."""
        self._silence += self._stopwatch.lap(now)
        if self.armed and not self.taken_from and self._silence >= TAKEOVER:
            self.taken_from = self._activation
            return True
        return False
