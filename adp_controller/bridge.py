"""Smooth paths from where the arm is onto a reference."""

import math

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.references import Reference, Samples, Waypoints

SHORTEST = 0.6
_PEAK_SPEED = 1.875  # of a quintic from rest to rest, over its mean speed
_SHARES = np.linspace(0.0, 1.0, 24)


class Detour(Reference):
    """A `path` that takes the place of a `reference` until the time of its `arrival`."""

    def __init__(self, path: Reference, arrival: float, reference: Reference) -> None:
        self.path, self.arrival, self.reference = path, arrival, reference
        self.end = None if reference.end is None else max(arrival, reference.end)

    def at(self, time: float | Array) -> Samples:
        early = np.less(time, self.arrival)[..., None]
        q, v, a = np.where(early, self.path.at(time), self.reference.at(time))
        return q, v, a

    def parameters(self) -> Array:
        return np.concatenate([self.path.parameters(), [self.arrival], self.reference.parameters()])


def default_speed(arm: Arm) -> Array:
    """Half of each joint's speed limit, and at most 1 rad/s or 0.25 m/s."""
    return np.minimum(arm.velocity_limit / 2, np.where(arm.prismatic, 0.25, 1.0))


def bridge(
    arm: Arm,
    time: float,
    start: Samples,
    reference: Reference,
    speed_limit: Array,
    offset: tuple[Array | float, Array | float] = (0.0, 0.0),
    tick: float | None = None,
) -> Detour:
    """A quintic from `start` to the reference.

    It is the quickest found that stays within the joints' range, and is no faster than
    `speed_limit` or than its own two ends.

    Args:
        start: Position, velocity and acceleration at `time`.
        offset: The position and velocity to arrive with, relative to the reference's.
        tick: If given, it lasts a whole number of so many seconds.
    """
    gap = np.abs(reference.at(time + SHORTEST)[0] - start[0])
    duration = max(SHORTEST, float(np.max(_PEAK_SPEED * gap / speed_limit)))
    tried = []
    for _ in range(6):
        duration = tick * math.ceil(duration / tick - 1e-9) if tick else duration
        q, v, a = reference.at(time + duration)
        ends = np.array([start, (q + offset[0], v + offset[1], a)])
        path = Waypoints(np.array([time, time + duration]), *ends.swapaxes(0, 1))
        q, v, _ = path.at(time + duration * _SHARES)
        beyond = np.maximum(arm.lower_limit - q, q - arm.upper_limit).max(axis=1)
        outside = beyond.max() - max(beyond[0], beyond[-1], 0.0)
        too_fast = (np.abs(v) / np.maximum(speed_limit, np.abs(ends[:, 1]).max(axis=0))).max() - 1
        detour = Detour(path, time + duration, reference)
        tried.append((max(outside, 1e-9), max(too_fast, 1e-9), detour))
        if max(outside, too_fast) <= 1e-9:
            break
        duration *= 1.37
    return min(tried, key=lambda attempt: attempt[:2])[2]
