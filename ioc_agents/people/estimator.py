"""Learning a primitive from demonstrations, by one estimator or by agents that each hold some.

The fit is written once, as a generator. Wherever it needs all demonstrations it yields what it
knows of its own, and is sent what every agent yielded. Apart from a signature and a misfit for each
demonstration, those are sums over an agent's demonstrations.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.primitive import ENDS, INNER, SIZES, WEIGHTS, Primitive, basis
from ioc_agents.people.alignment import COARSE, FINE, interpolate, moved, warp
from ioc_agents.people.demonstration import Demonstration
from ioc_agents.people.grouping import TERMS, find_groups, signature
from ioc_agents.people.likelihood import fit_weights
from ioc_agents.people.scoring import Score, held_out_errors

LEARNED = "learned"
WEIGHT_NAMES = tuple(
    f"{name}/{place}"
    for name, count in WEIGHTS.items()
    for place in (("start", "middle", "end") if count == 3 else ("start", "end"))
)
FUMBLE = 3.5  # a fumble strays so many times as far as the usual demonstration
LEAST_FUMBLE = 0.04  # of the motion's size: the usual one is taken to stray at least so far
SAME_PLACE = 0.04  # of the phase: pauses that close are at one place
SPLINE_ERROR = 0.004  # of the motion's size: the RMS error that a reference's spline may leave
TRENDS = 3
TREND_PRIOR = 6.0  # so many imagined demonstrations show no trend
REFITS = 30  # among more demonstrations, leaving one out is not worth new weights

T = TypeVar("T")
Passes = Generator[Array, Sequence[Array], T]


@dataclass(frozen=True, eq=False)
class Fit:
    """What was learned. Demonstrations are known by their index in `orders`.

    Attributes:
        score: None from a single demonstration.
        orders: (M,) of all demonstrations, rising.
        groups: Those of each route. A group of one is a fumble, or a route that was shown once.
        group: The number of the group that was learned, from 1.
        fumbled: Those of that group that were left out.
    """

    primitive: Primitive
    score: Score | None
    orders: Array
    groups: list[list[int]]
    group: int
    fumbled: list[int]
    status = LEARNED

    @property
    def used(self) -> list[int]:
        """The demonstrations that the primitive came from."""
        return sorted(set(self.groups[self.group - 1]) - set(self.fumbled))


def fit(arm: Arm, demonstrations: Sequence[Demonstration], group: int | None = None) -> Fit:
    """Run `passes` as the only agent."""
    steps = passes(arm, demonstrations, group)
    try:
        said = next(steps)
        while True:
            said = steps.send([said])
    except StopIteration as end:
        result: Fit = end.value
    return result


def passes(arm: Arm, own: Sequence[Demonstration], group: int | None = None) -> Passes[Fit]:
    """One agent's side of the fit. It yields flat arrays, and is sent those of all agents.

    Args:
        own: This agent's demonstrations; there may be none.
        group: Which to learn, from 1; by default the first that was shown more than once.

    Raises:
        ValueError: An array that was sent has the wrong size.
    """
    curves = np.reshape([shown.curve() for shown in own], (len(own), len(FINE), arm.dof))
    rows = [
        [shown.order, np.linalg.norm(np.ptp(curve, axis=0)), *signature(curve[::4]).ravel()]
        for shown, curve in zip(own, curves, strict=True)
    ]
    table = yield from _gather(rows, 2 + (2 + TERMS) * arm.dof)
    if not len(table):
        raise InputError("there is no demonstration to learn from; show at least one")
    orders, sizes = table[:, 0], table[:, 1]
    signatures = table[:, 2:].reshape(len(table), -1, arm.dof)
    # A continuous joint may have been shown on any of its turns.
    turns = 2 * np.pi * np.round((signatures[:, :1] - signatures[0, 0]) / (2 * np.pi))
    turns *= arm.continuous
    signatures[:, :2] -= turns
    groups = find_groups(signatures, sizes)
    if group is None:
        group = next((i for i, members in enumerate(groups) if len(members) > 1), 0) + 1
    if not 1 <= group <= len(groups):
        raise InputError(f"there is no group {group}; choose one from 1 to {len(groups)}")
    members = np.array(groups[group - 1])
    size = float(np.median(sizes[members]))

    index = orders.searchsorted([shown.order for shown in own])
    mine = np.flatnonzero(np.isin(index, members))
    curves, index = curves[mine] - turns[index[mine]], index[mine]
    ends = signatures[:, :2]
    fumbled, warps = yield from _find_fumbles(curves, index, members, ends, size)
    good = ~np.isin(index, fumbled)
    used = [own[i] for i in mine[good]]
    kept = yield from _shared_pauses(used, warps[good])
    curves = np.reshape([d.curve(k) for d, k in zip(used, kept, strict=True)], curves[good].shape)
    seconds = [shown.clock(k)[-1] for shown, k in zip(used, kept, strict=True)]
    primitive, score = yield from _learn(
        arm,
        curves - turns[index[good]],
        np.array(seconds),
        ends[np.setdiff1d(members, fumbled)],
        size,
    )
    return Fit(primitive, score, orders, groups, group, fumbled)


def _gather(rows: Sequence[Sequence[float]] | Array, width: int) -> Passes[Array]:
    """Every agent's rows, sorted by their first column."""
    table = np.concatenate([[], *(yield np.ravel(rows).astype(float))]).reshape(-1, width)
    return table[table[:, 0].argsort()]


def _add_up(*parts: Array) -> Passes[list[Array]]:
    """Each of `parts`, summed over all agents."""
    flat = np.concatenate([np.ravel(part) for part in parts]).astype(float)
    total = np.sum([np.reshape(said, flat.shape) for said in (yield flat)], axis=0)
    pieces = np.split(total, np.cumsum([np.size(part) for part in parts])[:-1])
    return [piece.reshape(np.shape(part)) for piece, part in zip(pieces, parts, strict=True)]


def _align(curves: Array, template: Array) -> tuple[Array, Array]:
    """The (m, N) warps of (m, N, n) curves onto a template, and the curves on its clock."""
    warps = np.reshape([warp(curve, template) for curve in curves], curves.shape[:2])
    paths = [interpolate(phase, FINE, curve) for phase, curve in zip(warps, curves, strict=True)]
    return warps, np.reshape(paths, curves.shape)


def _template(curves: Array, count: int) -> Passes[Array]:
    """The mean path of all agents' curves, at their mean timing."""
    (total,) = yield from _add_up(curves.sum(axis=0))
    warps, paths = _align(curves, total / count)
    timing, path = yield from _add_up(warps.sum(axis=0), paths.sum(axis=0))
    return interpolate(FINE, timing / count, path / count)


def _find_fumbles(
    curves: Array, index: np.ndarray, members: np.ndarray, ends: Array, size: float
) -> Passes[tuple[list[int], Array]]:
    """Those that stray far from the path of the two thirds that agree best; and own warps."""
    count, trusted = len(members), members
    template = yield from _template(curves, count)
    warps, paths = _align(curves, template)
    if count < 3:
        return [], warps
    for again in (False, True):
        if again:
            (total,) = yield from _add_up(paths[np.isin(index, trusted)].sum(axis=0))
            template = total / len(trusted)
        misses = [np.linalg.norm(p - moved(template, p), axis=1).max() for p in paths]
        stray = (yield from _gather(np.column_stack([index, misses]), 2))[:, 1].reshape(count)
        if not again:
            trusted = members[np.argsort(stray.round(9), kind="stable")[: (2 * count + 2) // 3]]
    # A path lies nearer to a mean that it is part of.
    stray /= np.sqrt(1 + np.where(np.isin(members, trusted), -1, 1) / len(trusted))
    unusual = np.linalg.norm(ends[members] - np.median(ends[members], axis=0), axis=(1, 2))
    usual = np.hypot(np.median(stray), size * LEAST_FUMBLE / np.sqrt(count - 2))
    return members[stray > FUMBLE * np.hypot(usual, 0.1 * unusual)].tolist(), warps


def _shared_pauses(used: Sequence[Demonstration], warps: Array) -> Passes[list[list[bool]]]:
    """Which of their pauses are part of the task, since nearly all demonstrations have them."""
    places = []
    for shown, phase in zip(used, warps, strict=True):
        clock = shown.clock()
        places.append(np.interp(clock[shown.pauses[:, 0]] / clock[-1], phase, FINE))
    near = [np.abs(place[:, None] - COARSE) < SAME_PLACE for place in places]
    votes = sum((pauses.any(axis=0) for pauses in near), np.zeros(len(COARSE)))
    votes, count = yield from _add_up(votes, np.array(len(used)))
    return [(pauses & (votes > 0.7 * count)).any(axis=1).tolist() for pauses in near]


@cache
def _projection(size: int) -> Array:
    """(size, len(FINE)): from a curve to the nearest spline with the same ends."""
    rows, result = basis(FINE, 0, size), np.zeros((size, len(FINE)))
    result[ENDS, ENDS] = 1
    result[INNER] = np.linalg.pinv(rows[:, INNER]) @ (np.eye(len(FINE)) - rows @ result)
    return result


def _learn(
    arm: Arm, curves: Array, seconds: Array, ends: Array, width: float
) -> Passes[tuple[Primitive, Score | None]]:
    """Fit the cost to own (m, N, n) curves and the others'. `ends` are all (M, 2, n)."""
    count = len(ends)
    template = yield from _template(curves, count)
    for size in SIZES:
        left = template - basis(FINE, 0, size) @ (_projection(size) @ template)
        if np.sqrt(np.sum(left**2, axis=1).mean()) < SPLINE_ERROR * width:
            break
    project, rows = _projection(size), basis(FINE, 0, size)
    warps, paths = _align(curves, template)
    origin = project @ template  # sums of squares about it lose no digits

    def moments(i: slice) -> list[Array]:
        aligned, plain = project @ paths[i] - origin, project @ curves[i] - origin
        return [
            aligned.sum(axis=0),
            np.einsum("mkj,mlj->jkl", aligned, aligned),
            plain.sum(axis=0),
            np.tensordot(plain[:, ENDS], plain, (0, 0)),
            np.sum(warps[i] - FINE, axis=0)[::16],
            np.sum((warps[i] - FINE) ** 2, axis=0)[::16],
            np.sum((curves[i] - rows @ (plain + origin)) ** 2) / curves.shape[1] / arm.dof,
            np.log(seconds[i]).sum(),
        ]

    *totals, total = yield from _add_up(*moments(slice(None)), curves.sum(axis=0))
    shown = np.stack([ends.min(axis=0), ends.max(axis=0)], axis=1)
    primitive = _primitive(arm, totals, origin, count, shown)
    if count < 2:
        return primitive, None
    sums = np.zeros(5)
    for i, curve in enumerate(curves):
        rest = [t - part for t, part in zip(totals, moments(slice(i, i + 1)), strict=True)]
        others = _primitive(
            arm, rest, origin, count - 1, shown, primitive if count > REFITS else None
        )
        sums += held_out_errors(others, curve[::4], (total - curve)[::4] / (count - 1))
    *errors, coverage = ((yield from _add_up(sums))[0] / count).tolist()
    return primitive, Score(*errors, coverage if count > 2 else None)


def _primitive(
    arm: Arm,
    totals: Sequence[Array],
    origin: Array,
    count: int,
    shown: Array,
    like: Primitive | None = None,
) -> Primitive:
    """From the sums of `count` demonstrations. With `like`, its weights are kept."""
    aligned, squares, plain, products, late, late_squares, rough, log_seconds = totals
    scatter = squares - np.einsum("kj,lj->jkl", aligned, aligned) / count
    weights, scales = (like.weights, like.scales) if like else fit_weights(scatter, count)
    freedom = max(count - 1, 1)
    timing = np.sqrt(np.maximum(late_squares - late**2 / count, 0) / freedom + 1e-10)
    duration, roughness = (
        float(np.exp(log_seconds / count)),
        float(np.sqrt(abs(rough) / count + 1e-12)),
    )
    mean = origin + aligned / count
    result = Primitive(arm, mean, weights, scales, duration, count, shown, timing, roughness)

    # What the gain leaves unexplained is regressed on the main directions of the ends.
    cross = products - np.multiply.outer(plain[ENDS], plain) / count
    cross = cross.reshape(2 * arm.dof, len(origin), arm.dof)
    levels, axes = np.linalg.eigh(cross[:, ENDS].reshape(2 * arm.dof, -1))
    variance = levels.sum() / freedom
    main = np.flatnonzero(levels > max(0.01 * levels.sum(), 1e-8))[::-1][:TRENDS]
    if not len(main):
        return result
    axes = (axes[:, main] * np.sign(np.cos(np.arange(len(axes))) @ axes[:, main])).T
    left = np.tensordot(axes, cross - result.gain @ cross[:, ENDS], 1)
    trends = left * (np.sqrt(variance) / (levels[main] + TREND_PRIOR * variance))[:, None, None]
    directions = axes.reshape(-1, 2, arm.dof) / np.sqrt(variance)
    return replace(result, directions=directions, trends=trends)
