"""The optimal motion from a start, within the arm's limits."""

import math
from dataclasses import dataclass, replace

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.optimal import starts
from arm_core.optimal.interior_point import optimise
from arm_core.optimal.limits import plan_bounds, touched_limits
from arm_core.optimal.problem import Iterate, Problem

MOST_WORK = 1_000_000  # steps × joints²
USUAL_STEP, SHORTEST_STEP, COARSE_STEP = 0.01, 1e-4, 0.08
STABLE = 2.0  # the largest step × rate of decay
SAME_VALLEY = 0.3  # rad or m between two motions, throughout
HOPELESS = 30  # a guess that costs this many times the best so far is not worth solving
ROUGH, GOOD, TIGHT = 1e-3, 1e-9, 1e-11  # tolerances on an iterate's error


@dataclass(frozen=True, eq=False)
class Plan:
    """An optimal motion.

    Attributes:
        task: The task that it solves, with its step.
        cost: The integral of the cost; for the Euler schemes, its sum over the samples.
        limits: The limits that shaped it, in words.
    """

    task: Task
    motion: Motion
    cost: float
    limits: tuple[str, ...]


def plan(task: Task, start: Array, duration: float, headroom: float = 0.0) -> Plan:
    """Minimise the task's cost for `duration` seconds from the state `start` = [q, v] at time 0.

    Args:
        headroom: The share of each limit to leave unused.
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
    problem = Problem(task, start, step, count, plan_bounds(arm, start, headroom))
    free = np.full(arm.dof, np.inf)
    check_reference(
        arm, task.reference, problem.time, Bounds(arm.lower_limit, arm.upper_limit, free, free)
    )
    with np.errstate(all="ignore"):  # the line search rejects a step that overflows
        optimum = _solve(problem)
    z = np.clip(optimum.at.z, *problem.box)
    limits = touched_limits(arm, problem.bounds, z)
    if not (optimum.error < GOOD and np.abs(optimum.at.defects).max() < 1e-7):
        raise InputError(
            "found no optimal motion within the arm's limits"
            + (f": the search ended against {' and '.join(limits)}" if limits else "")
            + ". Start more slowly or farther from the limits, check that the motors can carry "
            "the arm, or give a shorter step"
        )
    z[0, : len(start)], z[-1, len(start) :] = start, np.nan
    q, v, u = np.hsplit(z, 3)
    motion = Motion(problem.time, q, v, u, task.reference, "plan")
    cost = optimum.at.cost * problem.horizon.quadrature.sum() / step
    return Plan(replace(task, step=step), motion, float(cost), limits)


def _step(task: Task, q: Array) -> float:
    """The task's step or the usual one, divided where friction would make the integrator unstable.

    A step that comes with an Euler scheme is part of the model, and stays.
    """
    if task.step and task.integrator != "rk4":
        return task.step
    step = task.step or USUAL_STEP
    step /= max(math.ceil(step * task.arm.friction_rate(q) / STABLE), 1)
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

    for guess in starts.guesses(coarse):
        solved = (valley.at.cost for valley in valleys if valley.error < ROUGH)
        if known(guess) or guess.at.cost > HOPELESS * min(solved, default=np.inf):
            continue
        end = optimise(guess, lambda iterate: iterate.error < ROUGH or known(iterate), 60)
        if not known(end):
            valleys.append(end)
    best = min(valleys, key=lambda iterate: (not iterate.error < ROUGH, iterate.at.cost))
    first = best if coarse is problem else starts.refined(problem, best)
    return optimise(first, _converged, 200)


def _converged(iterate: Iterate) -> bool:
    """The error is that before the last step, so one that is falling fast may be larger."""
    return iterate.error < (GOOD if iterate.shrinkage < 1e-5 else TIGHT)


def _coarsened(problem: Problem) -> Problem:
    arm, duration = problem.task.arm, problem.time[-1]
    rate = max(1 / COARSE_STEP, arm.friction_rate(problem.start[: arm.dof]) / STABLE)
    count = max(math.ceil(duration * rate), 20)
    if 2 * count > len(problem.time):
        return problem
    task = replace(problem.task, integrator="rk4")
    return Problem(task, problem.start, duration / count, count, problem.bounds)
