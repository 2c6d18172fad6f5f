"""A primal-dual interior-point method with Newton steps, on all rows of a plan at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from arm_model.arrays import Array
from ioc_agents.planning.kkt import NewtonSystem, quadratic_form
from ioc_agents.planning.problem import Evaluation

# Thresholds on an iterate's `error`.
CURVED_UNDER = 0.1  # second derivatives of the dynamics start to help
SETTLED_UNDER = 1e-6  # they no longer change
UNTESTED_UNDER = 1e-9  # the merit function's rounding would hide the progress

SMALLEST_GAP = 1e-11  # the barrier's final share of the cost
SHORTEST_STEP = 1e-6


@dataclass(frozen=True, eq=False)
class Iterate:
    """Rows z, with the multipliers of the dynamics (costates) and of the bounds (duals).

    Attributes:
        slacks: The distance to each bound, kept apart from z because it gets below z's rounding.
        error: The Newton decrement of the step that led here, as a share of the cost.
    """

    at: Evaluation
    costates: Array
    slacks: Array
    duals: Array
    error: float = np.inf


@dataclass(frozen=True, eq=False)
class Direction:
    """A Newton step towards the optimum of cost − barrier·Σ log(slack)."""

    system: NewtonSystem
    rows: Array
    costates: Array
    barrier: float
    decrement: float


def optimise(iterate: Iterate, enough: Callable[[Iterate], bool], most_iterations: int) -> Iterate:
    """Iterate until an iterate is good `enough`, or until no step helps."""
    penalty = np.zeros_like(iterate.costates)
    curvature = None
    for _ in range(most_iterations):
        if iterate.error >= CURVED_UNDER:
            curvature = None
        elif iterate.error >= SETTLED_UNDER or curvature is None:
            curvature = iterate.at.curvature(iterate.costates)
        direction = _direction(iterate, curvature)
        penalty = np.maximum(1.5 * np.abs(direction.costates), 0.5 * penalty)
        following = _line_search(iterate, direction, penalty)
        if following is None or enough(iterate := following):
            break
    return iterate


def _direction(iterate: Iterate, curvature: Array | None) -> Direction:
    """Use as much of the curvature as leaves the step's problem convex; none is Gauss-Newton."""
    at, problem = iterate.at, iterate.at.problem
    convex, diagonal = at.hessian(), np.arange(at.z.shape[1])
    convex[:, diagonal, diagonal] += problem.scatter(iterate.duals / iterate.slacks)
    for share in (0.0,) if curvature is None else (1.0, 0.7, 0.3, 0.0):
        hessian = convex if curvature is None else convex + share * curvature
        system = NewtonSystem(hessian, at.steps.jacobian[:-1])
        rows, costates = system.solve(at.gradient, at.defects)
        decrement = quadratic_form(convex, rows)
        if not share or (system.may_be_convex and quadratic_form(hessian, rows) > decrement / 100):
            break
    if not len(iterate.slacks):
        return Direction(system, rows, costates, 0.0, decrement)
    excess = _next_gap(iterate, rows, decrement)
    barrier = (SMALLEST_GAP * at.scale + excess) / len(iterate.slacks)
    pushed = at.gradient - problem.scatter(problem.sides * barrier / iterate.slacks)
    rows, costates = system.solve(pushed, at.defects)
    return Direction(system, rows, costates, barrier, quadratic_form(convex, rows) + excess)


def _next_gap(iterate: Iterate, rows: Array, decrement: float) -> float:
    """Mehrotra's rule on the step without a barrier, but never far ahead of the decrement."""
    slacks, duals = iterate.slacks, iterate.duals
    change = iterate.at.problem.slack_changes(rows)
    dual_change = -duals * (1 + change / slacks)
    gap = float(slacks @ duals)
    reachable = (slacks + _longest(slacks, change) * change) @ (
        duals + _longest(duals, dual_change) * dual_change
    )
    wanted = max(gap * min(float(reachable) / gap, 1) ** 3, min(decrement / 100, gap))
    return float(max(wanted - SMALLEST_GAP * iterate.at.scale, 0))


def _line_search(iterate: Iterate, direction: Direction, penalty: Array) -> Iterate | None:
    """Backtrack on the barrier problem's ℓ1 merit function."""
    at, problem, slacks, duals = iterate.at, iterate.at.problem, iterate.slacks, iterate.duals
    barrier, error = direction.barrier, direction.decrement / at.scale

    def merit(at: Evaluation, slacks: Array) -> float:
        return float(at.cost - barrier * np.log(slacks).sum() + np.vdot(penalty, abs(at.defects)))

    change = problem.slack_changes(direction.rows)
    dual_change = (barrier - duals * change) / slacks - duals
    reach = 1 - np.clip(error, 1e-6, 0.01)
    duals = duals + _longest(reach * duals, dual_change) * dual_change
    length, before = _longest(reach * slacks, change), merit(at, slacks)
    while length > SHORTEST_STEP:
        wanted = before - 1e-4 * length * direction.decrement
        for trial, left in _trials(iterate, direction, length):
            if error < UNTESTED_UNDER or merit(trial, left) < wanted:
                costates = iterate.costates + length * (direction.costates - iterate.costates)
                duals = np.clip(duals, 1e-8 * barrier / left, 1e8 * barrier / left)
                return Iterate(trial, costates, left, duals, error)
        length /= 2
    return None


def _trials(
    iterate: Iterate, direction: Direction, length: float
) -> Iterator[tuple[Evaluation, Array]]:
    """The step with its slacks; then the same with a correction for the dynamics' curvature."""
    at, problem, rows = iterate.at, iterate.at.problem, length * direction.rows
    trial = problem.evaluate(at.z + rows)
    yield trial, iterate.slacks + problem.slack_changes(rows)
    rows += direction.system.solve(0 * rows, trial.defects - (1 - length) * at.defects)[0]
    slacks = iterate.slacks + problem.slack_changes(rows)
    if (slacks > 0).all():
        yield problem.evaluate(at.z + rows), slacks


def _longest(values: Array, changes: Array) -> float:
    """The longest step, up to 1, that keeps positive `values` from going negative."""
    return 1 / float(np.max(-changes / values, initial=1.0))
