"""The critic's quadratic part, and the gain that it gives, tabulated along a reference.

The Riccati equation is that of the true tick, with the torque held over it. Its map over a tick is
doubled up to a knot's spacing, so the work does not grow with the rate.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adp_controller.law import targets
from adp_controller.rollout.problem import Design, Job, finish, quadratic_cost
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import Reference
from arm_core.optimal.riccati import backward_step

KNOT_SPACING = 0.016
LOOKAHEAD = 2.0
FIRST_WINDOW = 30.0  # the most seconds that are solved before the first tick


def transposed(matrices: Array) -> Array:
    """Each matrix's transpose."""
    return matrices.swapaxes(-1, -2)


def flows(jacobian: Array, tick: float) -> tuple[Array, Array]:
    """What half a tick, and a whole one, make of [e, μ], given ∂a/∂[q, v, u] (..., n, 3n)."""
    n = jacobian.shape[-2]
    identity = np.eye(3 * n)
    rate = np.zeros((*jacobian.shape[:-2], 3 * n, 3 * n))
    rate[..., :n, n : 2 * n] = tick / 2 * np.eye(n)
    rate[..., n : 2 * n, :] = tick / 2 * jacobian
    # This Padé form of the exponential stays right where friction is far faster than a tick.
    half: Array = np.linalg.solve(identity - rate * (2 / 3) + rate @ rate / 6, identity + rate / 3)
    return half, half @ half


def discretise(half: Array, whole: Array, cost: Array, tick: float) -> tuple[Array, Array]:
    """[A B] of e⁺ = A·e + B·μ, and the integral of H over the tick as a form in [e, μ]."""
    simpson = cost + 4 * transposed(half) @ cost @ half + transposed(whole) @ cost @ whole
    return whole[..., : cost.shape[-1] // 3 * 2, :], tick / 6 * simpson


class RiccatiMap(NamedTuple):
    """The value before a stretch of ticks, from the value P after it: H + AᵀP(I + GP)⁻¹A.

    Two stretches join into one of the same form, so k joins span 2ᵏ ticks.
    """

    transition: Array
    reach: Array
    cost: Array

    @classmethod
    def of_tick(cls, transition: Array, cost: Array) -> "RiccatiMap":
        """The map of one tick, from what `discretise` returns."""
        states = transition.shape[-2]
        drift, control = transition[..., :states], transition[..., states:]
        inverse = np.linalg.inv(cost[..., states:, states:])
        cancel = inverse @ cost[..., states:, :states]
        return cls(
            drift - control @ cancel,
            control @ inverse @ transposed(control),
            cost[..., :states, :states] - cost[..., :states, states:] @ cancel,
        )

    def before(self, value: Array) -> Array:
        """The value at the start of the stretch."""
        closed = np.linalg.solve(np.eye(value.shape[-1]) + self.reach @ value, self.transition)
        earlier: Array = self.cost + transposed(self.transition) @ value @ closed
        return (earlier + transposed(earlier)) / 2

    def doubled(self) -> "RiccatiMap":
        """The map of twice the stretch."""
        transition, reach, cost = self
        inverse = np.linalg.inv(np.eye(cost.shape[-1]) + reach @ cost)
        carried = transition @ inverse
        return RiccatiMap(
            carried @ transition,
            reach + carried @ reach @ transposed(transition),
            cost + transposed(transition) @ cost @ inverse @ transition,
        )

    def steady_value(self) -> Job[Array]:
        """The value of repeating the stretch for ever: the algebraic equation's solution."""
        stretch = self
        for _ in range(40):
            previous, stretch = stretch.cost, stretch.doubled()
            if np.abs(stretch.cost - previous).max() <= 1e-12 * np.abs(previous).max():
                break
            yield
        return stretch.cost


def interpolate(table: Array, place: Array) -> Array:
    """The rows of a table at fractional indices; its first and last row beyond them."""
    place = np.minimum(np.maximum(place, 0), len(table) - 1 - 1e-9)
    index = place.astype(int)
    before, rows = table[index], table[index + 1]
    rows -= before
    rows *= (place - index).reshape(-1, *[1] * (table.ndim - 1))
    rows += before
    return rows


@dataclass(frozen=True)
class Knots:
    """Evenly spaced times. Tables on them are linear in between, and constant beyond the ends.

    Attributes:
        period: Seconds after which the tables repeat, or None.
        expiry: The time up to which the tables hold.
    """

    start: float
    spacing: float
    intervals: int
    period: float | None
    expiry: float

    @property
    def times(self) -> Array:
        """Every knot's time."""
        return self.start + self.spacing * np.arange(self.intervals + 1.0)

    def rows(self, table: Array, times: Array) -> Array:
        """The table at many times."""
        place = (times % self.period if self.period else times - self.start) / self.spacing
        return interpolate(table, place)


class Schedule(NamedTuple):
    """Tables with a row for each knot, which stands for the tick that is centred on it.

    Attributes:
        optimal: The optimal gain, (n, 2n).
        gain, damping: K (n, 2n) and C (n, n), such that (I + C·M⁻¹)⁻¹·K is that gain on the
            reference. C = τ·K_v, so the gain falls where the arm is lighter than there.
        slope: ∂u/∂[q, v] of the inverse dynamics, (n, 2n).
        inverse_mass: M⁻¹, (n, n).
        value: P, (2n, 2n).
        cost: H, (3n, 3n).
    """

    knots: Knots
    optimal: Array
    gain: Array
    damping: Array
    slope: Array
    inverse_mass: Array
    value: Array
    cost: Array

    def sample(self, count: int) -> slice:
        """Rows of about so many knots, evenly spread."""
        return slice(None, None, 1 + self.knots.intervals // count)

    def rates(self) -> tuple[float, float]:
        """How fast the slowest and the fastest small error die away under the optimal gain, 1/s."""
        some, n = self.sample(6), self.inverse_mass.shape[-1]
        stiffness = self.inverse_mass[some] @ (self.optimal[some] + self.slope[some])
        closed = np.zeros((len(stiffness), 2 * n, 2 * n))
        closed[:, :n, n:], closed[:, n:] = np.eye(n), -stiffness
        poles = np.linalg.eigvals(closed)
        return max(float(np.median(-poles.real.max(axis=1))), 0.1), float(np.abs(poles).max())


def whole_schedule(design: Design, reference: Reference) -> Schedule:
    """The schedule of a reference's period, or else of its first `FIRST_WINDOW` seconds."""
    if reference.period and reference.period <= FIRST_WINDOW:
        spacing = _spacing(design, min(KNOT_SPACING, reference.period / 800))
        intervals = math.ceil(reference.period / spacing)
        knots = Knots(0.0, reference.period / intervals, intervals, reference.period, math.inf)
    else:
        knots = window(design, reference, 0.0, FIRST_WINDOW, KNOT_SPACING)
    return finish(schedule_job(design, reference, knots, 512))


def window(
    design: Design, reference: Reference, start: float, length: float, spacing: float
) -> Knots:
    """Knots that serve from `start` for `length` seconds, or for ever if the reference ends."""
    spacing = _spacing(design, spacing)
    if reference.end is not None and reference.end <= start + length + LOOKAHEAD:
        span, expiry = max(reference.end - start, 0.0), math.inf
    else:
        span, expiry = length + LOOKAHEAD, start + length
    return Knots(start, spacing, math.ceil(span / spacing) + 1, None, expiry)


def _spacing(design: Design, wanted: float) -> float:
    """The even power of two ticks that is nearest to `wanted`."""
    return float(design.tick * 2 ** max(1, round(math.log2(wanted / design.tick))))


class _Chunk(NamedTuple):
    """Some knots, each with the arm frozen for half a spacing to either side."""

    inverse_mass: Array
    slope: Array
    cost: Array
    transition: Array
    tick_cost: Array
    half_spacing: RiccatiMap


def schedule_job(design: Design, reference: Reference, knots: Knots, size: int) -> Job[Schedule]:
    """Solve the Riccati equation backwards in time, in slices of `size` knots."""
    times, n = knots.times, design.arm.dof
    chunks = {}
    maps: list[RiccatiMap] = []
    for first in range(0, len(times), size):
        rows = slice(first, first + size)
        chunks[first] = yield from _linearise(design, reference, times[rows], knots.spacing)
        maps += map(RiccatiMap, *chunks[first].half_spacing)
    value, later = yield from _sweep(maps, periodic=knots.period is not None)
    tables: list[Array] = []
    for first, chunk in chunks.items():
        rows = slice(first, first + size)
        after_tick = value[rows] + design.tick / knots.spacing * (later[rows] - value[rows])
        optimal = backward_step(chunk.transition, chunk.tick_cost, after_tick)[1]
        gain = np.linalg.solve(
            np.eye(n) - design.lag * optimal[..., n:] @ chunk.inverse_mass, optimal
        )
        gains = (optimal, gain, design.lag * gain[..., n:])
        parts = (*gains, chunk.slope, chunk.inverse_mass, value[rows], chunk.cost)
        tables = tables or [np.empty((len(times), *part.shape[1:])) for part in parts]
        for table, part in zip(tables, parts, strict=True):
            table[rows] = part
        yield
    return Schedule(knots, *tables)


def _linearise(design: Design, reference: Reference, times: Array, spacing: float) -> Job[_Chunk]:
    n = design.arm.dof
    target = targets(design.arm, reference, times)
    yield
    jacobian = batch.linearise(design.arm, target.position, target.velocity, target.torque)[1]
    inverse_mass = jacobian[..., 2 * n :]
    mass = np.asarray(np.linalg.inv(inverse_mass), float)
    yield
    cost = yield from quadratic_cost(design, target, times, mass)
    # A period is no whole number of ticks, so the ticks are stretched by a little to fill it.
    doublings = max(0, round(math.log2(spacing / 2 / design.tick)))
    tick = spacing / 2 / 2**doublings
    transition, tick_cost = discretise(*flows(jacobian, tick), cost, tick)
    yield
    stretch = RiccatiMap.of_tick(transition, tick_cost)
    for _ in range(doublings):
        yield
        stretch = stretch.doubled()
    yield
    return _Chunk(
        inverse_mass, -mass @ jacobian[..., : 2 * n], cost, transition, tick_cost, stretch
    )


def _sweep(maps: list[RiccatiMap], periodic: bool) -> Job[tuple[Array, Array]]:
    """P at each knot, and half a spacing later. The last knot's arm is frozen for ever."""
    edge = yield from maps[-1].steady_value()
    value, later = np.empty((2, len(maps), *edge.shape))
    while True:
        for i in reversed(range(len(maps))):
            later[i] = edge
            value[i] = maps[i].before(edge)
            edge = maps[i].before(value[i])
            if i % 4 == 0:
                yield
        edge = later[0].copy()
        if not periodic or not np.abs(edge - later[-1]).max() > 1e-7 * np.abs(edge).max():
            return value, later
