"""The critic's quadratic part, and the gain that it gives, tabulated along a reference."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adp_controller.law import targets
from adp_controller.rollout import riccati
from adp_controller.rollout.design import Design
from adp_controller.rollout.jobs import Job, finish
from adp_controller.rollout.quadratic_cost import quadratic_cost
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import LONGEST_PERIOD, Reference

KNOT_SPACING = 0.016
LOOKAHEAD = 2.0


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
        index = place.clip(0, self.intervals - 1).astype(int)
        share = (place - index).clip(0, 1).reshape(-1, *[1] * (table.ndim - 1))
        result: Array = table[index] + share * (table[index + 1] - table[index])
        return result


class Schedule(NamedTuple):
    """Tables with a row for each knot, which stands for the tick that is centred on it.

    Attributes:
        optimal: The optimal gain, (n, 2n).
        gain, damping: K (n, 2n) and C (n, n), such that (I + C·M⁻¹)⁻¹·K is that gain on the
            reference. C = τ·K_v, so the gain falls where the arm is lighter than there.
        slope: ∂u/∂[q, v] of the inverse dynamics, (n, 2n).
        mobility: M⁻¹, (n, n).
        value: P, (2n, 2n).
        cost: H, (3n, 3n).
    """

    knots: Knots
    optimal: Array
    gain: Array
    damping: Array
    slope: Array
    mobility: Array
    value: Array
    cost: Array


def whole_schedule(design: Design, reference: Reference) -> Schedule:
    """The schedule of a reference's period, or else of its first `LONGEST_PERIOD` seconds."""
    if reference.period:
        spacing = _spacing(design, min(KNOT_SPACING, reference.period / 800))
        intervals = math.ceil(reference.period / spacing)
        knots = Knots(0.0, reference.period / intervals, intervals, reference.period, math.inf)
    else:
        knots = window(design, reference, 0.0, LONGEST_PERIOD, KNOT_SPACING)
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

    mobility: Array
    slope: Array
    cost: Array
    transition: Array
    tick_cost: Array
    half_spacing: riccati.RiccatiMap


def schedule_job(design: Design, reference: Reference, knots: Knots, size: int) -> Job[Schedule]:
    """Solve the Riccati equation backwards in time, in slices of `size` knots."""
    times, n = knots.times, design.arm.dof
    chunks = {}
    for first in range(0, len(times), size):
        rows = slice(first, first + size)
        chunks[first] = yield from _linearise(design, reference, times[rows], knots.spacing)
    maps = [c.half_spacing.pick(i) for c in chunks.values() for i in range(len(c.cost))]
    value, later = yield from _sweep(maps, periodic=knots.period is not None)
    tables: list[Array] = []
    for first, chunk in chunks.items():
        rows = slice(first, first + size)
        after_tick = value[rows] + design.tick / knots.spacing * (later[rows] - value[rows])
        optimal = riccati.greedy_gain(chunk.transition, chunk.tick_cost, after_tick)
        gain = np.linalg.solve(np.eye(n) - design.lag * optimal[..., n:] @ chunk.mobility, optimal)
        gains = (optimal, gain, design.lag * gain[..., n:])
        parts = (*gains, chunk.slope, chunk.mobility, value[rows], chunk.cost)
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
    mobility = jacobian[..., 2 * n :]
    mass = np.asarray(np.linalg.inv(mobility), float)
    yield
    cost = yield from quadratic_cost(design, target, mass)
    # A period is no whole number of ticks, so the ticks are stretched by a little to fill it.
    doublings = max(0, round(math.log2(spacing / 2 / design.tick)))
    tick = spacing / 2 / 2**doublings
    transition, tick_cost = riccati.discretise(*riccati.flows(jacobian, tick), cost, tick)
    yield
    stretch = riccati.RiccatiMap.of_tick(transition, tick_cost)
    for _ in range(doublings):
        yield
        stretch = stretch.doubled()
    yield
    return _Chunk(mobility, -mass @ jacobian[..., : 2 * n], cost, transition, tick_cost, stretch)


def _sweep(maps: list[riccati.RiccatiMap], periodic: bool) -> Job[tuple[Array, Array]]:
    """P at each knot, and half a spacing later. The last knot's arm is frozen for ever."""
    edge = yield from maps[-1].steady_value()
    value, later = np.empty((2, len(maps), *edge.shape))
    while True:
        for i in reversed(range(len(maps))):
            later[i] = edge
            value[i] = maps[i].before(edge)
            edge = maps[i].before(value[i])
            yield
        edge = later[0].copy()
        if not periodic or not np.abs(edge - later[-1]).max() > 1e-7 * np.abs(edge).max():
            return value, later
