"""Learning a primitive from demonstrations, by one estimator or by agents that each hold some.

The fit is written once, as a generator. Wherever it needs all demonstrations it yields what it
knows of its own, and is sent what every agent yielded. Apart from a signature and a misfit for each
demonstration, those are sums over an agent's demonstrations.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.primitive import ENDS, INNER, SIZE, SIZES, WEIGHTS, Primitive, basis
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
SHARED = 0.7  # a pause that more than this share of the demonstrations make is part of the task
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
    table = yield from _gather(np.array(rows), 2 + (2 + TERMS) * arm.dof)
    if not len(table):
        raise InputError("there is no demonstration to learn from; show at least one")
    orders, sizes = table[:, 0], table[:, 1]
    signatures = table[:, 2:].reshape(len(table), -1, arm.dof)
    # A continuous joint may have been shown on any of its turns.
    turns = 2 * np.pi * np.round((signatures[:, :1] - signatures[0, 0]) / (2 * np.pi))
    turns *= arm.continuous
    signatures[:, :2] -= turns
    groups = find_groups(signatures, sizes, arm.prismatic)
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
    aligned = yield from _align(curves, len(members))
    fumbled = yield from _find_fumbles(aligned, index, members, ends, size)
    good, members = ~np.isin(index, fumbled), np.setdiff1d(members, fumbled)
    used = [own[i] for i in mine[good]]
    any_shared, kept = yield from _shared_pauses(used, aligned.warps[good], len(members))
    if fumbled or any_shared:
        again = [shown.curve(pauses) for shown, pauses in zip(used, kept, strict=True)]
        curves = np.reshape(again, curves[good].shape) - turns[index[good]]
        aligned = yield from _align(curves, len(members))
    seconds = np.array([shown.clock(pauses)[-1] for shown, pauses in zip(used, kept, strict=True)])
    primitive, score = yield from _learn(arm, curves, aligned, seconds, ends[members], size)
    return Fit(primitive, score, orders, groups, group, fumbled)


def _gather(rows: Array, width: int) -> Passes[Array]:
    """Every agent's rows, sorted by their first column."""
    table = np.concatenate([[], *(yield np.ravel(rows).astype(float))]).reshape(-1, width)
    return table[table[:, 0].argsort()]


def _add_up(*parts: Array) -> Passes[list[Array]]:
    """Each of `parts`, summed over all agents."""
    flat = np.concatenate([np.ravel(part) for part in parts]).astype(float)
    total = np.sum([np.reshape(said, flat.shape) for said in (yield flat)], axis=0)
    pieces = np.split(total, np.cumsum([np.size(part) for part in parts])[:-1])
    return [piece.reshape(np.shape(part)) for piece, part in zip(pieces, parts, strict=True)]


class _Aligned(NamedTuple):
    """Own m curves on the common clock, which is the mean timing of all agents' curves.

    Attributes:
        blurred: (N, n), the mean of all curves on their own clocks.
        template: (N, n), their mean on the common clock.
        warps: (m, N), each curve's own phase at each common one.
        paths: (m, N, n), the curves on the common clock.
    """

    blurred: Array
    template: Array
    warps: Array
    paths: Array


def _align(curves: Array, count: int) -> Passes[_Aligned]:
    """Align own (m, N, n) curves, of `count` in all."""

    def warped(warps: Array) -> Array:
        paths = [interpolate(at, FINE, curve) for at, curve in zip(warps, curves, strict=True)]
        return np.reshape(paths, curves.shape)

    template = blurred = (yield from _add_up(curves.sum(axis=0)))[0] / count
    for _ in range(2):  # the first template is blurred by the timing
        warps = np.reshape([warp(curve, template) for curve in curves], curves.shape[:2])
        timing, path = yield from _add_up(warps.sum(axis=0), warped(warps).sum(axis=0))
        template = interpolate(FINE, timing / count, path / count)
    warps = interpolate(FINE, timing / count, warps.T).T
    return _Aligned(blurred, template, warps, warped(warps))


def _find_fumbles(
    aligned: _Aligned, index: np.ndarray, members: np.ndarray, ends: Array, size: float
) -> Passes[list[int]]:
    """Those of `members` that stray far from the path of the two thirds that agree best."""
    count, trusted, (_, template, _, paths) = len(members), members, aligned
    if count < 3:
        return []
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
    return members[stray > FUMBLE * np.hypot(usual, 0.1 * unusual)].tolist()


def _shared_pauses(
    used: Sequence[Demonstration], warps: Array, count: int
) -> Passes[tuple[bool, list[list[bool]]]]:
    """Whether most of all `count` demonstrations pause in one place; and which own pauses do."""
    places = []
    for shown, phase in zip(used, warps, strict=True):
        clock = shown.clock()
        places.append(np.interp(clock[shown.pauses[:, 0]] / clock[-1], phase, FINE))
    near = [np.abs(place[:, None] - COARSE) < SAME_PLACE for place in places]
    votes = sum((pauses.any(axis=0) for pauses in near), np.zeros(len(COARSE)))
    shared = (yield from _add_up(votes))[0] > SHARED * count
    return bool(shared.any()), [(pauses & shared).any(axis=1).tolist() for pauses in near]


@cache
def _projection(size: int) -> Array:
    """(size, len(FINE)): from a curve to the nearest spline with the same ends."""
    rows, result = basis(FINE, 0, size), np.zeros((size, len(FINE)))
    result[ENDS, ENDS] = 1
    result[INNER] = np.linalg.pinv(rows[:, INNER]) @ (np.eye(len(FINE)) - rows @ result)
    return result


class _Moments(NamedTuple):
    """Sums over demonstrations. Coefficients are those of the departure from the template.

    Attributes:
        aligned: (K, n) of the curves on the common clock.
        squares: (n, 16, 16) of their coarsest splines. Finer ones would fit the weights to tremor.
        plain: (K, n) of the curves on their own clocks.
        products: (2, n, K, n) of those with their ends.
        late: (2, 17): how far the warps lag, and the square of that.
        rough: The mean square that the splines leave.
    """

    aligned: Array
    squares: Array
    plain: Array
    products: Array
    late: Array
    rough: Array
    log_seconds: Array


def _learn(
    arm: Arm, curves: Array, aligned: _Aligned, seconds: Array, ends: Array, width: float
) -> Passes[tuple[Primitive, Score | None]]:
    """Fit the cost to own (m, N, n) curves and the others'. `ends` are all (M, 2, n)."""
    count, (blurred, template, warps, paths) = len(ends), aligned
    for size in SIZES:
        project, rows = _projection(size), basis(FINE, 0, size)
        origin = project @ template  # sums of squares about it lose no digits
        if np.sum((template - rows @ origin) ** 2, axis=1).mean() < (SPLINE_ERROR * width) ** 2:
            break

    def moments(i: slice) -> _Moments:
        coarse, plain = _projection(SIZE) @ (paths[i] - template), project @ curves[i] - origin
        late = (warps[i] - FINE)[:, ::16]
        return _Moments(
            np.sum(project @ paths[i] - origin, axis=0),
            np.einsum("mkj,mlj->jkl", coarse, coarse),
            plain.sum(axis=0),
            np.tensordot(plain[:, ENDS], plain, (0, 0)),
            np.sum([late, late**2], axis=1),
            np.array(np.sum((curves[i] - rows @ (plain + origin)) ** 2) / template.size),
            np.log(seconds[i]).sum(),
        )

    totals = _Moments(*(yield from _add_up(*moments(slice(None)))))
    shown = np.stack([ends.min(axis=0), ends.max(axis=0)], axis=1)
    primitive = _primitive(arm, totals, origin, count, shown, None)
    if count < 2:
        return primitive, None
    sums, like = np.zeros(5), primitive if count > REFITS else None
    for i, curve in enumerate(curves):
        rest = _Moments(*map(np.subtract, totals, moments(slice(i, i + 1))))
        others = _primitive(arm, rest, origin, count - 1, shown, like)
        # The common clock is the mean of all timings, and must lose this one's too.
        clock = np.maximum.accumulate(count * FINE - warps[i]) / (count - 1)
        others = replace(others, mean=project @ interpolate(FINE, clock, rows @ others.mean))
        sums += held_out_errors(others, curve[::4], (count * blurred - curve)[::4] / (count - 1))
    (sums,) = yield from _add_up(sums)
    error, mean, tool, tool_mean, coverage = (sums / count).tolist()
    return primitive, Score(error, mean, tool, tool_mean, coverage if count > 2 else None)


def _primitive(
    arm: Arm, sums: _Moments, origin: Array, count: int, shown: Array, like: Primitive | None
) -> Primitive:
    """From the sums of `count` demonstrations. With `like`, its weights are kept."""
    coarse = _projection(SIZE) @ (basis(FINE, 0, len(origin)) @ sums.aligned)
    scatter = sums.squares - np.einsum("kj,lj->jkl", coarse, coarse) / count
    weights, scales = (like.weights, like.scales) if like else fit_weights(scatter, count)
    freedom = max(count - 1, 1)
    result = Primitive(
        arm,
        origin + sums.aligned / count,
        weights,
        scales,
        float(np.exp(sums.log_seconds / count)),
        count,
        shown,
        timing=np.sqrt(np.abs(sums.late[1] - sums.late[0] ** 2 / count) / freedom + 1e-10),
        roughness=float(np.sqrt(abs(sums.rough) / count + 1e-12)),
    )
    # What the gain leaves unexplained is regressed on the main directions of the ends.
    cross = sums.products - np.multiply.outer(sums.plain[ENDS], sums.plain) / count
    cross = cross.reshape(2 * arm.dof, *origin.shape)
    levels, axes = np.linalg.eigh(cross[:, ENDS].reshape(len(cross), -1))
    main = np.flatnonzero(levels > max(0.01 * levels.sum(), 1e-8))[::-1][:TRENDS]
    if not len(main):
        return result
    variance, axes = levels.sum() / freedom, axes.T[main]
    axes *= np.sign(axes @ np.cos(np.arange(len(cross))))[:, None]  # one sign on every computer
    left = np.tensordot(axes, cross - result.gain @ cross[:, ENDS], 1)
    trends = left * (np.sqrt(variance) / (levels[main] + TREND_PRIOR * variance))[:, None, None]
    directions = axes.reshape(-1, 2, arm.dof) / np.sqrt(variance)
    return replace(result, directions=directions, trends=trends)
