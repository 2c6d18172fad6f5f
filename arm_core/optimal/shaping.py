"""Bend a motion that the cost would like into one that the arm can make.

First the path: through the via points, and around what is in its way. That is a local search, from
the motion itself or else from a detour that a random tree has found. Then the timing: within the
limits of speed and torque. Last, the rows that will be written are checked as a controller reads
them, and the search goes on with more samples or tighter limits if they fail.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.limits import limit_excess
from arm_core.model.motion import Motion
from arm_core.model.references import Spline
from arm_core.optimal import splines
from arm_core.optimal.planner import TooShortError, tightened
from arm_core.optimal.splines import MARGIN, Cost, Problem

DETOURS = 8
BRANCHES = 400  # tries to grow the trees, for each detour
BRANCH_LENGTH = 0.5  # rad or m
# The limits may bend a motion by this share of its extent. Beyond it, it is another motion.
MOST_BENDING = 1 / 3


def find_path(problem: Problem, cost: Cost, coefficients: Array, shown: bool) -> tuple[Array, Cost]:
    """The cheapest spline that is found when speed and torque have no limits, and by which cost.

    Args:
        shown: People showed the motion, so a detour is to keep the tool near its path.
    """
    free = np.full(len(problem.goal), np.inf)
    problem = replace(problem, bounds=replace(problem.bounds, velocity=free, torque=free))
    wish = splines.optimise(replace(problem, avoiding=False), cost, coefficients)[0]
    phase = np.linspace(0, 1, 16 * problem.size)
    poses = problem.states(wish, phase)[0]
    if problem.scene.is_clear(poses, problem.wanted - MARGIN / 3):
        return wish, cost
    cost = splines.keeping_the_tool(cost, problem.scene.arm, wish) if shown else cost
    required = problem.scene.required + problem.spare
    for guess in _guesses(problem, wish):
        for density in (8, 24):  # a thin obstacle can slip between samples
            guess, kept = splines.optimise(replace(problem, density=density), cost, guess)
            if not kept:
                break
            if problem.scene.is_clear(problem.states(guess, phase)[0], required):
                return guess, cost
    try:
        problem.scene.check_poses(poses, problem.duration * phase, problem.wanted)
    except InputError as error:
        raise InputError(
            f"found no way round: {error}. Add a via point on the side where there is room, "
            "or lower the `clearance`"
        ) from error
    return wish, cost


def find_motion(
    problem: Problem, cost: Cost, path: Array, time: Array, keep_shape: bool
) -> tuple[Motion, Array]:
    """The rows at `time` and the coefficients of the cheapest spline near `path`, in all limits.

    Args:
        keep_shape: Refuse a duration that would bend the path by over `MOST_BENDING`.
    """
    arm, bounds, coefficients = problem.scene.arm, problem.bounds, path
    cause, needed = _time_needed(problem, path)
    fault = ""
    for _ in range(4):
        coefficients, kept = splines.optimise(problem, cost, coefficients)
        bent = np.abs(problem.states(coefficients - path)[0]).max() / (np.ptp(path, 0).max() + 1e-9)
        if not kept or (keep_shape and bent > MOST_BENDING and problem.duration < needed < np.inf):
            break
        q, v, _ = problem.states(coefficients, time / time[-1])
        (q[0], v[0]), q[-1], v[-1] = problem.start, problem.goal, 0.0
        rows = Spline(time, q, v)
        excess = limit_excess(arm, rows, bounds)
        try:
            problem.scene.check(rows, spare=problem.spare)
            fault = "" if excess.max() <= 1e-9 else "a limit is passed"
        except InputError as error:
            fault = str(error)
        if not fault:
            middles = problem.states(coefficients, (time[1:] + time[:-1]) / (2 * time[-1]))
            effort = np.vstack([batch.torques(arm, *middles), np.full(arm.dof, np.nan)])
            return Motion(time, q, v, effort, label="plan"), coefficients
        problem = replace(
            problem, density=min(2 * problem.density, 32), bounds=tightened(problem.bounds, excess)
        )
    if needed == np.inf:
        raise InputError(f"{cause}, however slowly it moves; check the URDF, or choose another way")
    if needed > problem.duration:
        raise TooShortError(cause, needed)
    raise InputError(
        f"found no motion that is safe between its rows{fault and f' ({fault})'}; "
        "give a shorter step, or start more slowly or farther from the limits"
    )


def _time_needed(problem: Problem, path: Array) -> tuple[str, float]:
    """The limit that a path passes most, and the seconds in which it keeps all of them."""
    arm, bounds = problem.scene.arm, problem.bounds
    q, v, a = replace(problem, density=16).states(path)
    held = np.abs(batch.torques(arm, q, 0 * v, 0 * a)).max(axis=0) / bounds.torque
    if held.max() > 1 - 4 * MARGIN:
        return f"joint '{arm.joints[held.argmax()]}' cannot carry the arm along this way", np.inf
    speeds = np.abs(problem.differences @ path).max(axis=0) / bounds.velocity

    def loads(slower: float) -> Array:
        torques = np.abs(batch.torques(arm, q, v / slower, a / slower**2)).max(axis=0)
        return np.array([speeds / slower, torques / bounds.torque])

    kind, joint = np.unravel_index(loads(1.0).argmax(), (2, arm.dof))
    slower = max(speeds.max(), 1.0)
    while loads(slower).max() > 1 - 3 * MARGIN:
        slower *= 1.05
    cause = f"the {('speed', 'torque')[kind]} limit of {arm.joints[joint]}"
    return cause, slower * problem.duration


def _guesses(problem: Problem, wish: Array) -> Iterator[Array]:
    """The motion itself, and then with ever wider detours wherever it is blocked."""
    yield wish
    random, phase = np.random.default_rng(0), splines.samples(problem.size, 8)[0]
    poses = replace(problem, density=8).states(wish)[0]
    blocked = np.unique(problem.scene.near(poses, problem.wanted - MARGIN / 3)[0])
    anchors = [0, *np.searchsorted(phase[:-1], problem.vias[0]), len(phase) - 1]
    poses[anchors] = [problem.start[0], *problem.vias[1], problem.goal]
    for attempt in range(DETOURS):
        path, lead = poses.copy(), len(phase) * (1 + attempt) // 12
        for begin, end in pairwise(anchors):
            if len(rows := blocked[(begin <= blocked) & (blocked <= end)]):
                window = slice(max(rows[0] - lead, begin), min(rows[-1] + lead, end) + 1)
                if (way := _detour(problem, poses[window], 0.5 * 1.5**attempt, random)) is None:
                    break
                path[window] = _evenly(way, len(poses[window]))
        else:
            yield splines.fit(path, problem.size)


def _detour(
    problem: Problem, poses: Array, spread: float, random: np.random.Generator
) -> Array | None:
    """Corners of a clear way between the ends of `poses`, up to `spread` from them.

    This is RRT-Connect (Kuffner and LaValle, 2000), followed by shortcuts.
    """
    bounds = problem.bounds
    low = np.maximum(poses.min(axis=0) - min(spread, np.pi), bounds.lower)
    high = np.minimum(poses.max(axis=0) + min(spread, np.pi), bounds.upper)
    required = (problem.wanted + problem.scene.required) / 2

    def clear(a: Array, b: Array) -> bool:
        return problem.scene.is_clear(np.array([a, b]), required)

    def grow(tree: list[list[Array]], target: Array, most: int) -> list[Array] | None:
        """Add up to `most` branches towards `target`. A node is the way to it from the root."""
        way = tree[int(np.linalg.norm([w[-1] - target for w in tree], axis=1).argmin())]
        for _ in range(most):
            share = BRANCH_LENGTH / max(float(np.linalg.norm(target - way[-1])), BRANCH_LENGTH)
            if not clear(way[-1], tip := way[-1] + share * (target - way[-1])):
                return None
            tree.append(way := [*way, tip])
            if share == 1:
                break
        return way

    trees = [[poses[0]]], [[poses[-1]]]
    for turn in range(BRANCHES):
        side = turn % 2
        grown = grow(trees[side], random.uniform(low, high), 1)
        if grown and (met := grow(trees[1 - side], grown[-1], 1000)):
            corners = (grown + met[-2::-1])[:: 1 - 2 * side]
            way = [0]
            while way[-1] < len(corners) - 1:
                ahead = range(len(corners) - 1, way[-1] + 1, -1)
                here = corners[way[-1]]
                way.append(next((k for k in ahead if clear(here, corners[k])), way[-1] + 1))
            return np.array(corners)[way]
    return None


def _evenly(corners: Array, count: int) -> Array:
    """`count` poses at equal distances along straight lines between the corners."""
    along = np.cumsum(np.linalg.norm(np.diff(corners, axis=0, prepend=corners[:1]), axis=1))
    places = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(places, along, column) for column in corners.T])
