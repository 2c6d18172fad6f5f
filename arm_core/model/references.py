"""References: the position q_d, velocity v_d and acceleration a_d to track at each time."""

import copy
import math
from abc import ABC, abstractmethod
from fractions import Fraction

import numpy as np

from arm_core.arrays import Array, Mask

Samples = tuple[Array, Array, Array]

LONGEST_PERIOD = 120.0
# How far, in rad or m, a path through poses may swing out beyond two successive ones.
OVERSHOOT = 1e-3
# A stop takes at least this many seconds, and brakes at about this many rad/s² or m/s².
BRAKING_TIME, DECELERATION = 0.25, 3.0


class Reference(ABC):
    """A path in joint space, with a continuous velocity.

    Attributes:
        period: Seconds after which it repeats, or None.
        end: The time after which it rests for ever, or None.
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

    def check_times(self) -> Array:
        """Increasing times, so close that between two each joint turns round at most once."""
        return self.survey_times()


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

    def check_times(self) -> Array:
        moving = self._speed != 0
        angles = np.linspace(0.0, math.tau, 65)[:, None]
        cycles = (angles - self.phase[moving]) / self.frequency[moving]
        return np.union1d(self.survey_times(), cycles % (math.tau / np.abs(self.frequency[moving])))


class Spline(Reference):
    """Polynomial pieces through timed states. Before and after them it stands at their ends.

    Args:
        time: (N,) increasing seconds.
        position: (N, n).
        velocity: (N, n). One that does not end at zero cannot be tracked: see `check_reference`.
        accelerations: (2, N − 1, n), at the start and the end of each piece, which is then a
            quintic. By default the pieces are cubic.
    """

    end: float

    def __init__(
        self, time: Array, position: Array, velocity: Array, accelerations: Array | None = None
    ) -> None:
        self.position, self.velocity = position, velocity
        self.accelerations = (
            cubic_accelerations(time, position, velocity)
            if accelerations is None
            else accelerations
        )
        self._coefficients = _pieces(time, position, velocity, self.accelerations)
        self._place(time)

    def _place(self, time: Array) -> None:
        self.time, self.end = time, float(time[-1])
        # The last state has a piece of its own, which lasts for that one instant.
        self._breaks = np.append(time, np.nextafter(self.end, np.inf))
        self._starts = np.concatenate([time[:1], self._breaks])

    def at(self, time: float | Array) -> Samples:
        piece = self._breaks.searchsorted(time, side="right")
        powers = np.power.outer(time - self._starts[piece], _POWERS)
        values = (powers[..., None, None, :] @ self._coefficients[piece])[..., 0, :]
        return values[..., 0, :], values[..., 1, :], values[..., 2, :]

    def parameters(self) -> Array:
        parts = (self.time, self.position, self.velocity, self.accelerations)
        return np.concatenate([part.ravel() for part in parts])

    def survey_times(self, count: int = 2000) -> Array:
        return np.union1d(super().survey_times(count), self.time)

    def check_times(self) -> Array:
        start, h = self.time[:-1, None], np.diff(self.time)[:, None]
        bend = np.abs(self._coefficients[1:-2, 2, 2:4]).max(axis=2) * h ** [2, 3]
        quintic = bend.sum(axis=1) > 0.01  # its acceleration is no straight line
        inside = np.append(start + h * [0, 0.5], (start + h * np.arange(0.1, 1, 0.1))[quintic])
        arrivals = np.nextafter(self.time[1:], -np.inf)
        even = np.linspace(self.time[0], self.end, 500)
        return np.unique(np.concatenate([inside, arrivals, even]))

    def delayed(self, seconds: float) -> "Spline":
        """The same path, that much later."""
        later = copy.copy(self)
        later._place(self.time + seconds)
        return later

    def then(self, other: "Spline") -> "Spline":
        """This path until `other` begins, in the state that this one has then, and that after."""
        kept = int(self.time.searchsorted(other.time[0] - 1e-6))
        rows = (
            np.concatenate([getattr(self, name)[:kept], getattr(other, name)])
            for name in ("time", "position", "velocity")
        )
        accelerations = np.hstack([self.accelerations[:, :kept], other.accelerations])
        if kept:
            accelerations[1, kept - 1] = self.at(other.time[0] - 1e-6)[2]
        return Spline(next(rows), next(rows), next(rows), accelerations)


class Waypoints(Spline):
    """Quintic pieces through timed poses, with continuous acceleration.

    Without velocities it rests at both ends and wherever a joint's position repeats, and is the
    smoothest such path, except that no joint swings out beyond two successive poses.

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
            v, a = _without_overshoot(t, q, *_smoothest_derivatives(t, q))
        else:
            v = np.asarray(velocity, dtype=float)
            a = _slopes(t, v) if acceleration is None else np.asarray(acceleration, dtype=float)
        super().__init__(t, q, v, np.array([a[:-1], a[1:]]))
        self.acceleration = a
        self._coefficients[-2, 2, 0] = a[-1]

    def parameters(self) -> Array:
        return np.column_stack([self.time, self.position, self.velocity, self.acceleration]).ravel()


def stop_along(path: Reference, time: float, duration: float | None = None) -> Spline:
    """Come to rest from `time` on without leaving `path`, so that what holds on it still holds.

    The path's clock slows to a halt, and so advances by half of `duration`.
    """
    if duration is None:
        duration = max(BRAKING_TIME, float(np.abs(path.at(time)[1]).max()) / DECELERATION)
    u = np.linspace(0.0, 1.0, 51)
    q, v, _ = path.at(time + duration * (u - u**3 + u**4 / 2))
    return Spline(time + duration * u, q, v * (1 - 3 * u**2 + 2 * u**3)[:, None])


def cubic_accelerations(time: Array, position: Array, velocity: Array) -> Array:
    """(2, N − 1, n) at the start and the end of each cubic Hermite piece."""
    h, v = np.diff(time)[:, None], velocity
    slope = np.diff(position, axis=0) / h
    return np.array([6 * slope - 4 * v[:-1] - 2 * v[1:], 2 * v[:-1] + 4 * v[1:] - 6 * slope]) / h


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


def _without_overshoot(time: Array, q: Array, v: Array, a: Array) -> tuple[Array, Array]:
    """Tame the joints that swing out, by keeping each piece's Bézier points between its poses."""
    h, rise = np.diff(time)[:, None], np.diff(q, axis=0)
    low, high = np.minimum(rise, 0) - OVERSHOOT, np.maximum(rise, 0) + OVERSHOOT
    times = time[:-1] + np.linspace(0, 1, 21)[:, None] * h.T
    swing = Spline(time, q, v, np.array([a[:-1], a[1:]])).at(times)[0] - q[:-1]
    wild = ((swing < low) | (swing > high)).any(axis=(0, 1))
    # Seen from an inner pose, the farther of its two points lies at 2hv/5 + h²a/20, and h is
    # negative towards the pose before.
    steps = np.array([h[1:], -h[:-1]])
    room = np.array([[low[1:], (low - rise)[:-1]], [high[1:], (high - rise)[:-1]]])
    speeds = np.sort(2.5 * room / steps, axis=0)
    tame_v = np.clip(v[1:-1], speeds[0].max(axis=0), speeds[1].min(axis=0))
    least, most = (20 * room - 8 * steps * tame_v) / steps**2
    tame_a = np.clip(a[1:-1], least.max(axis=0), most.min(axis=0))
    v[1:-1, wild], a[1:-1, wild] = tame_v[:, wild], tame_a[:, wild]
    return v, a


def _pieces(time: Array, q: Array, v: Array, accelerations: Array) -> Array:
    """Coefficients (N + 2, 3, 6, n) by piece, derivative and power; the outer pieces rest."""
    h, (first, last) = np.diff(time)[:, None], accelerations
    miss_q = (q[1:] - q[:-1] - v[:-1] * h - first * h**2 / 2) / h**3
    miss_v = (v[1:] - v[:-1] - first * h) / h**2
    miss_a = (last - first) / h
    pieces = np.zeros((len(time) + 2, 3, 6, q.shape[1]))
    pieces[:, 0, 0], pieces[1:-1, 0, 1] = np.vstack([q[:1], q, q[-1:]]), v
    pieces[1:-1, 0, 2] = np.vstack([first, last[-1:]]) / 2 if len(h) else 0.0
    pieces[1:-2, 0, 3] = 10 * miss_q - 4 * miss_v + miss_a / 2
    pieces[1:-2, 0, 4] = (-15 * miss_q + 7 * miss_v - miss_a) / h
    pieces[1:-2, 0, 5] = (6 * miss_q - 3 * miss_v + miss_a / 2) / h**2
    for order in (1, 2):
        pieces[:, order, :-1] = pieces[:, order - 1, 1:] * _POWERS[1:, None]
    return pieces
