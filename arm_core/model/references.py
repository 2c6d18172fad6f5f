"""References: the position q_d, velocity v_d and acceleration a_d to track at each time."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction

import numpy as np

from arm_core.arrays import Array, Mask

Samples = tuple[Array, Array, Array]

LONGEST_PERIOD = 120.0
BRAKING_TIME = 0.5


class Reference(ABC):
    """A twice differentiable path in joint space.

    Attributes:
        period: Seconds after which it repeats, or None.
        end: The time from which it rests for ever, or None.
    """

    period: float | None = None
    end: float | None = None

    @abstractmethod
    def at(self, time: float | Array) -> Samples:
        """Return q_d, v_d and a_d: (n,) each for one time, (N, n) each for N times."""

    @abstractmethod
    def parameters(self) -> Array:
        """The numbers that define it, for cache keys and fingerprints."""

    def survey_times(self, count: int = 2000) -> Array:
        """Times that cover everything it does."""
        span = self.end if self.end is not None else self.period or LONGEST_PERIOD
        return np.linspace(0.0, span, count if span > 0 else 1)


class Goal(Reference):
    """A fixed pose."""

    end = 0.0

    def __init__(self, position: Array) -> None:
        self.position = np.asarray(position, dtype=float)

    def at(self, time: float | Array) -> Samples:
        zero = np.zeros(np.shape(time) + self.position.shape)
        return self.position + zero, zero, zero.copy()

    def parameters(self) -> Array:
        return self.position


class Sinusoid(Reference):
    """q_d = offset + amplitude·cos(frequency·t + phase), with the frequency in rad/s."""

    def __init__(self, offset: Array, amplitude: Array, frequency: Array, phase: Array) -> None:
        self.offset, self.amplitude, self.frequency, self.phase = np.array(
            [offset, amplitude, frequency, phase], dtype=float
        )
        self._speed = -self.amplitude * self.frequency
        self._curvature = self._speed * self.frequency
        moving = np.abs(self.frequency[self._speed != 0])
        if moving.size:
            self.period = _common_period(moving)
        else:
            self.end = 0.0

    def at(self, time: float | Array) -> Samples:
        angle = np.multiply.outer(time, self.frequency) + self.phase
        cos = np.cos(angle)
        return (
            self.offset + self.amplitude * cos,
            self._speed * np.sin(angle),
            self._curvature * cos,
        )

    def parameters(self) -> Array:
        return np.concatenate([self.offset, self.amplitude, self.frequency, self.phase])


class Waypoints(Reference):
    """Quintic pieces through timed poses, with continuous acceleration.

    Without velocities it is the smoothest such path that rests at both ends and wherever a joint's
    position repeats. It stands at the first pose before the first time. If the last waypoint is
    moving, it brakes to rest over `BRAKING_TIME`.

    Args:
        time: (N,) increasing seconds.
        position: (N, n).
        velocity: (N, n), optional.
        acceleration: (N, n), optional, and used only with `velocity`.
    """

    def __init__(
        self,
        time: Array,
        position: Array,
        velocity: Array | None = None,
        acceleration: Array | None = None,
    ) -> None:
        t, q = np.asarray(time, dtype=float), np.asarray(position, dtype=float)
        if velocity is None:
            v, a = _smoothest_derivatives(t, q)
        else:
            v = np.asarray(velocity, dtype=float)
            a = _slopes(t, v) if acceleration is None else np.asarray(acceleration, dtype=float)
        if v[-1].any() or a[-1].any() or len(t) == 1:
            stop = q[-1] + v[-1] * BRAKING_TIME / 2 + a[-1] * BRAKING_TIME**2 / 12
            t, q = np.append(t, t[-1] + BRAKING_TIME), np.vstack([q, stop])
            v, a = np.vstack([v, 0 * stop]), np.vstack([a, 0 * stop])
        self.time, self.position, self.velocity, self.acceleration = t, q, v, a
        self.end = float(t[-1])
        self._starts = np.concatenate([t[:1], t])
        self._coefficients = _quintic_pieces(t, q, v, a)

    def at(self, time: float | Array) -> Samples:
        piece = self.time.searchsorted(time, side="right")
        powers = np.power.outer(time - self._starts[piece], _POWERS)
        values = (powers[..., None, None, :] @ self._coefficients[piece])[..., 0, :]
        return values[..., 0, :], values[..., 1, :], values[..., 2, :]

    def parameters(self) -> Array:
        return np.column_stack([self.time, self.position, self.velocity, self.acceleration]).ravel()

    def survey_times(self, count: int = 2000) -> Array:
        return np.union1d(super().survey_times(count), self.time)


_POWERS = np.arange(6.0)


def _common_period(frequencies: Array) -> float | None:
    ratios = frequencies / frequencies.min()
    fractions = [Fraction(ratio).limit_denominator(100) for ratio in ratios]
    if not np.allclose([float(f) for f in fractions], ratios, rtol=1e-9, atol=0):
        return None
    cycles = math.lcm(*(f.denominator for f in fractions))
    period = 2 * math.pi * cycles / float(frequencies.min())
    return period if period <= LONGEST_PERIOD else None


def _slopes(time: Array, velocity: Array) -> Array:
    """Accelerations at waypoints that give only velocities; zero at both ends."""
    slopes = np.zeros_like(velocity)
    if len(time) > 2:
        slopes[1:-1] = np.gradient(velocity, time, axis=0)[1:-1]
    return slopes


def _smoothest_derivatives(time: Array, position: Array) -> tuple[Array, Array]:
    """Velocities and accelerations of the minimum-jerk spline between each joint's rests."""
    from scipy.interpolate import make_interp_spline

    velocity, acceleration = np.zeros((2, *position.shape))
    still = np.diff(position, axis=0) == 0
    for joints in _equal_columns(still):
        repeats = np.flatnonzero(still[:, joints[0]])
        rests = np.unique(np.concatenate([[0, len(time) - 1], repeats, repeats + 1]))
        at_rest = [(order, np.zeros(len(joints))) for order in (1, 2)]
        for gap in np.flatnonzero(np.diff(rests) > 1):
            span = slice(rests[gap], rests[gap + 1] + 1)
            inner = slice(rests[gap] + 1, rests[gap + 1])
            spline = make_interp_spline(
                time[span], position[span, joints], 5, bc_type=[at_rest] * 2
            )
            velocity[inner, joints] = spline(time[inner], 1)
            acceleration[inner, joints] = spline(time[inner], 2)
    return velocity, acceleration


def _equal_columns(table: Mask) -> list[list[int]]:
    groups: dict[bytes, list[int]] = {}
    for index, column in enumerate(table.T):
        groups.setdefault(column.tobytes(), []).append(index)
    return list(groups.values())


def _quintic_pieces(time: Array, q: Array, v: Array, a: Array) -> Array:
    """Coefficients (N + 1, 3, 6, n) by piece, derivative and power; the outer pieces rest."""
    h = np.diff(time)[:, None]
    miss_q = (q[1:] - q[:-1] - v[:-1] * h - a[:-1] * h**2 / 2) / h**3
    miss_v = (v[1:] - v[:-1] - a[:-1] * h) / h**2
    miss_a = (a[1:] - a[:-1]) / h
    pieces = np.zeros((len(time) + 1, 3, 6, q.shape[1]))
    pieces[0, 0, 0], pieces[-1, 0, 0] = q[0], q[-1]
    pieces[1:-1, 0] = np.stack(
        [
            q[:-1],
            v[:-1],
            a[:-1] / 2,
            10 * miss_q - 4 * miss_v + miss_a / 2,
            (-15 * miss_q + 7 * miss_v - miss_a) / h,
            (6 * miss_q - 3 * miss_v + miss_a / 2) / h**2,
        ],
        axis=1,
    )
    for order in (1, 2):
        pieces[:, order, :-1] = pieces[:, order - 1, 1:] * _POWERS[1:, None]
    return pieces
