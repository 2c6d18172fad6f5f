"""The optimal motion under an explicit cost, from a start and within the arm's limits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.integrators import stable_step, substeps
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.motion import Motion
from arm_core.model.references import Goal, Reference
from arm_core.model.scene import Gap
from arm_core.model.task import Task
from arm_core.optimal.interior_point import optimise
from arm_core.optimal.problem import Evaluation, Iterate, Problem

MOST_WORK = 1_000_000  # steps × joints²
USUAL_STEP, SHORTEST_STEP, COARSE_STEP = 0.01, 1e-4, 0.08
LEAST_HEADROOM = 0.01  # on positions and speeds, which a tracking arm overshoots a little
POSITION_SCALE = 0.5  # rad or m: headroom is this share of it, or of half the range if that is less
SAME_VALLEY = 0.3  # rad or m between two motions, throughout
HOPELESS = 30  # a guess that costs this many times the best so far is not worth solving
ROUGH, GOOD, TIGHT = 1e-3, 1e-9, 1e-11  # tolerances on an iterate's error


@dataclass(frozen=True, eq=False)
class Plan:
    """A planned motion.

    Attributes:
        task: The task that it solves, with its step.
        motion: Its rows. Row k's effort acts until row k + 1, so the last is NaN.
        cost: The integral of an explicit cost, or for the Euler schemes its sum over the samples.
            Under a cost learned from people, the price of bending for limits, vias and obstacles.
        limits: The limits that shaped it, in words.
        goal: (n,) where it was asked to end.
        gaps: Its least `distance` in metres to an obstacle, then that between the arm's links,
            each with `link`, `other` and `time`. One that was not checked is left out.
        warnings: Sentences for the user.
    """

    task: Task
    motion: Motion
    cost: float
    limits: tuple[str, ...]
    goal: Array
    gaps: tuple[Gap, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        """Seconds."""
        return float(self.motion.time[-1])

    @property
    def error(self) -> float:
        """How far from the goal its worst joint ends, in rad or m."""
        return float(np.abs(self.motion.position[-1] - self.goal).max())


class TooShortError(InputError):
    """The limits, which the message names, forbid the motion in its time. `duration` s may do."""

    def __init__(self, cause: str, duration: float) -> None:
        super().__init__(cause)
        self.duration = duration


def plan(task: Task, start: Array, duration: float, headroom: float = 0.0) -> Plan:
    """The optimum with a free end, as the papers have it: data for estimators, not for an arm.

    Args:
        start: (2n,) the state [q, v] at time 0.
        headroom: The share of each limit to leave unused.
    """
    return solve(task, start, duration, plan_bounds(task.arm, start, headroom), rest=False)


def solve(task: Task, start: Array, duration: float, bounds: Bounds, rest: bool) -> Plan:
    """Minimise the task's cost for `duration` seconds from the state `start` = [q, v] at time 0.

    Args:
        rest: End at rest, at a pose that the motors can hold.
    """
    arm, step = task.arm, _step(task, start[: task.arm.dof])
    count = max(math.ceil(duration / step - 1e-6), 1)
    if count * arm.dof**2 > MOST_WORK:
        raise InputError(
            f"duration: {duration:g} s is {count} steps of {step:g} s, over the limit of "
            f"{MOST_WORK // arm.dof**2} for {arm.dof} joints; plan a shorter time"
        )
    if not task.cost.weights.any():
        raise InputError("cost: every weight is zero, so every motion is optimal; raise one")
    problem = Problem(task, start, step, count, bounds, rest)
    free = np.full(arm.dof, np.inf)
    times = problem.time[:1] if isinstance(task.reference, Goal) else problem.time
    check_reference(
        arm, task.reference, times, Bounds(arm.lower_limit, arm.upper_limit, free, free)
    )
    with np.errstate(all="ignore"):  # the line search rejects a step that overflows
        optimum = _solve(problem)
    q, v, u = np.hsplit(np.clip(optimum.at.z, *problem.box), 3)
    (q[0], v[0]), u[-1] = start.reshape(2, -1), np.nan
    v[-1] = 0.0 if rest else v[-1]
    motion = Motion(problem.time, q, v, u, task.reference, "plan")
    limits = touched_limits(arm, bounds, motion, 1e-5)
    if not (optimum.error < GOOD and np.abs(optimum.at.defects).max() < 1e-7):
        if rest and duration < (needed := _stopping_time(arm, start, bounds)):
            raise TooShortError("the torque limits, as the arm must come to rest", needed)
        raise InputError(
            "found no optimal motion within the arm's limits"
            + (f": the search ended against {' and '.join(limits)}" if limits else "")
            + ". Start more slowly or farther from the limits, check that the motors can carry "
            "the arm, or give a shorter step"
        )
    cost = optimum.at.cost * problem.cost_unit
    goal = task.reference.at(problem.time[-1])[0]
    return Plan(replace(task, step=step), motion, float(cost), limits, goal)


def plan_bounds(arm: Arm, start: Array, headroom: float, poses: Sequence[Array] = ()) -> Bounds:
    """The limits less a share `headroom`. The start and the `poses` may be in that margin."""
    q, v = start.reshape(2, -1)
    share = max(headroom, LEAST_HEADROOM)
    margin = share * np.minimum(POSITION_SCALE, (arm.upper_limit - arm.lower_limit) / 2)
    lowest, highest = np.min([q, *poses], axis=0), np.max([q, *poses], axis=0)
    return Bounds(
        np.minimum(arm.lower_limit + margin, (arm.lower_limit + lowest) / 2 - 1e-10),
        np.maximum(arm.upper_limit - margin, (arm.upper_limit + highest) / 2 + 1e-10),
        np.maximum((1 - share) * arm.velocity_limit, np.abs(v)),
        (1 - headroom) * arm.torque_limit,
    )


def tightened(bounds: Bounds, excess: Array) -> Bounds:
    """Bounds that leave room for twice the (3, n) excess of position, speed and torque."""
    position, speed, torque = 2 * np.maximum(excess, 0)
    position = np.minimum(position, (bounds.upper - bounds.lower) / 4)
    return Bounds(
        bounds.lower + position,
        bounds.upper - position,
        np.maximum(bounds.velocity - speed, bounds.velocity / 2),
        np.maximum(bounds.torque - torque, bounds.torque / 2),
    )


def touched_limits(arm: Arm, bounds: Bounds, motion: Motion, within: float) -> tuple[str, ...]:
    """A phrase for each kind of limit that a motion comes `within` reach of, naming the joints."""
    q, v, u = motion.position, motion.velocity, motion.effort
    assert v is not None and u is not None
    gaps = {
        "position": np.minimum(q - bounds.lower, bounds.upper - q)[1:],
        "speed": 1 - np.abs(v[1:]) / bounds.velocity,
        "torque": 1 - np.abs(u[:-1]) / bounds.torque,
    }
    joints = {kind: np.array(arm.joints)[gap.min(axis=0) < within] for kind, gap in gaps.items()}
    return tuple(
        f"the {kind} limit of {', '.join(names)}" for kind, names in joints.items() if len(names)
    )


def _stopping_time(arm: Arm, start: Array, bounds: Bounds) -> float:
    """Twice the seconds that braking takes, with the torque that gravity leaves."""
    q, v = start.reshape(2, -1)
    spare = np.maximum(bounds.torque - np.abs(arm.gravity(q)), bounds.torque / 10)
    return 2 * float((np.abs(arm.mass_matrix(q) @ v) / spare).max())


def _step(task: Task, q: Array) -> float:
    """The task's step or the usual one, divided where friction would make the integrator unstable.

    A step that comes with an Euler scheme is part of the model, and stays.
    """
    if task.step and task.integrator != "rk4":
        return task.step
    step = task.step or USUAL_STEP
    step /= substeps(task.arm, q, step)
    if step < SHORTEST_STEP:
        raise InputError(
            f"robot: friction stops a light link so fast that steps would be {step:.1g} s long; "
            "give the motors' `rotor_inertia`, or lower the URDF's damping"
        )
    return step


def _solve(problem: Problem) -> Iterate:
    """Find the best valley on a coarse grid, and its floor on the plan's own."""
    coarse = _coarsened(problem)
    valleys: list[Iterate] = []

    def known(iterate: Iterate) -> bool:
        found = (valley.at.z for valley in valleys if valley.error < ROUGH)
        gaps = (np.abs(iterate.at.z - z)[:, : problem.task.arm.dof].max() for z in found)
        return min(gaps, default=np.inf) < SAME_VALLEY

    for guess in _guesses(coarse):
        solved = (valley.at.cost for valley in valleys if valley.error < ROUGH)
        if known(guess) or guess.at.cost > HOPELESS * min(solved, default=np.inf):
            continue
        end = optimise(guess, lambda iterate: iterate.error < ROUGH or known(iterate), 60)
        if not known(end):
            valleys.append(end)
    best = min(valleys, key=lambda iterate: (not iterate.error < ROUGH, iterate.at.cost))
    first = best if coarse is problem else _refined(problem, best)
    return optimise(first, _converged, 200)


def _converged(iterate: Iterate) -> bool:
    """The error is that before the last step, so one that is falling fast may be larger."""
    return iterate.error < (GOOD if iterate.shrinkage < 1e-5 else TIGHT)


def _coarsened(problem: Problem) -> Problem:
    arm, duration = problem.task.arm, problem.time[-1]
    step = min(COARSE_STEP, stable_step(arm, problem.start[: arm.dof]))
    count = max(math.ceil(duration / step), 20)
    if 2 * count > len(problem.time):
        return problem
    task = replace(problem.task, integrator="rk4")
    return Problem(task, problem.start, duration / count, count, problem.bounds, problem.rest)


def _guesses(problem: Problem) -> Iterator[Iterate]:
    """Go to the reference; sink under gravity; stay. Any of them may lead to the lowest cost."""
    here = problem.start[: problem.task.arm.dof]
    yield _approach(problem, problem.task.reference, rate=2.0)
    if not np.allclose(below := _sunken(problem, here), here):
        yield _approach(problem, Goal(below), rate=0.7)
    yield _approach(problem, Goal(here), rate=2.0)


def _refined(problem: Problem, coarse: Iterate) -> Iterate:
    """The coarse optimum and its multipliers, interpolated. Torques belong to a step's middle."""
    source, states = coarse.at.problem, len(problem.start)
    middles = (source.time[:-1] + source.step / 2, problem.time + problem.step / 2)

    def finer(z: Array) -> Array:
        x = _interpolate(z[:, :states], source.time, problem.time)
        return np.hstack([x, _interpolate(z[:-1, states:], *middles)])

    fresh = _centred(problem, finer(coarse.at.z), inset=2e-3, gap=1e-3, linearise=True)
    forces = finer(source.scatter(source.sides * coarse.duals)) * (problem.step / source.step)
    duals = np.maximum(fresh.duals, problem.slack_changes(forces))
    costates = _interpolate(coarse.costates[:-1], source.time, problem.time)
    costates = np.vstack([costates, coarse.costates[-1] * source.step / problem.step])
    return Iterate(fresh.at, costates, fresh.slacks, duals, error=1e-3)


def _sunken(problem: Problem, q: Array) -> Array:
    """A pose of low potential energy, found by sliding downhill from q."""
    for stride in np.linspace(0.3, 0.01, 30):
        slope = problem.task.arm.gravity(q)
        q = q - stride * slope / (np.linalg.norm(slope) + 1e-6)
    return np.clip(q, problem.bounds.lower, problem.bounds.upper)


def _approach(problem: Problem, target: Reference, rate: float) -> Iterate:
    """A critically damped approach to `target`, at `rate` per second."""
    time, (q, v, a) = problem.time[:, None], target.at(problem.time)
    error, error_rate = problem.start.reshape(2, -1) - [q[0], v[0]]
    slope, decay = error_rate + rate * error, np.exp(-rate * time)
    line = error + slope * time
    q = q + decay * line
    v = v + decay * (slope - rate * line)
    a = a + decay * rate * (rate * line - 2 * slope)
    z = np.hstack([q, v, batch.torques(problem.task.arm, q, v, a)])
    return _centred(problem, z, inset=0.02, gap=0.1)


def _centred(
    problem: Problem, z: Array, inset: float, gap: float, linearise: bool = False
) -> Iterate:
    """Move z inside its bounds by `inset` of their range, and spread a duality gap evenly."""
    lower, upper = problem.box
    margin = inset * np.nan_to_num(upper - lower, posinf=1.0)
    at = Evaluation(problem, np.clip(z, lower + margin, upper - margin), linearise)
    slacks = problem.slack_changes(at.z) - problem.sides * problem.edges
    return Iterate(at, np.zeros_like(at.defects), slacks, gap * at.scale / (len(slacks) * slacks))


def _interpolate(rows: Array, old_times: Array, new_times: Array) -> Array:
    return np.column_stack([np.interp(new_times, old_times, column) for column in rows.T])
