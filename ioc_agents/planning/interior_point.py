"""A primal-dual interior-point method with Newton steps, on all rows of a plan at once."""

from collections.abc import Callable, Iterator

import numpy as np

from arm_model.arrays import Array
from ioc_agents.planning.direction import Direction, find_direction
from ioc_agents.planning.problem import Evaluation, Iterate

# Thresholds on an iterate's `error`.
CURVED_UNDER = 0.1  # second derivatives of the dynamics start to help
SETTLED_UNDER = 1e-6  # they no longer change
UNTESTED_UNDER = 1e-9  # the merit function's rounding would hide the progress

SHORTEST_STEP = 1e-5


def optimise(iterate: Iterate, enough: Callable[[Iterate], bool], most_iterations: int) -> Iterate:
    """Iterate until an iterate is good `enough`, or until no step helps."""
    penalty = np.zeros_like(iterate.costates)
    curvature = None
    for _ in range(most_iterations):
        if iterate.error >= CURVED_UNDER:
            curvature = None
        elif iterate.error >= SETTLED_UNDER or curvature is None:
            curvature = iterate.at.curvature(iterate.costates)
        direction = find_direction(iterate, curvature)
        penalty = np.maximum(1.5 * np.abs(direction.costates), 0.5 * penalty)
        following = _line_search(iterate, direction, penalty)
        if following is None or enough(iterate := following):
            break
    return iterate


def _line_search(iterate: Iterate, direction: Direction, penalty: Array) -> Iterate | None:
    """Backtrack on the barrier problem's ℓ1 merit function."""
    barrier, error = direction.barrier, direction.decrement / iterate.at.scale

    def merit(at: Evaluation, slacks: Array) -> float:
        return float(at.cost - barrier * np.log(slacks).sum() + np.vdot(penalty, abs(at.defects)))

    length, before = 1.0, merit(iterate.at, iterate.slacks)
    while length > SHORTEST_STEP:
        wanted = before - 1e-4 * length * (1 - direction.unmet) * direction.decrement
        for trial, slacks in _trials(iterate, direction, length):
            if error < UNTESTED_UNDER or merit(trial, slacks) < wanted:
                costates = iterate.costates + length * (direction.costates - iterate.costates)
                duals = np.clip(direction.duals, 1e-8 * barrier / slacks, 1e8 * barrier / slacks)
                return Iterate(trial, costates, slacks, duals, error, error / iterate.error)
        length /= 2
    return None


def _trials(
    iterate: Iterate, direction: Direction, length: float
) -> Iterator[tuple[Evaluation, Array]]:
    """The step with its slacks; then the same with a correction for the dynamics' curvature."""
    at, problem, rows = iterate.at, iterate.at.problem, length * direction.rows
    trial = problem.evaluate(at.z + rows)
    yield trial, iterate.slacks + problem.slack_changes(rows)
    expected = (1 - length * (1 - direction.unmet)) * at.defects
    rows += direction.system.solve(0 * rows, trial.defects - expected)[0]
    slacks = iterate.slacks + problem.slack_changes(rows)
    if (slacks > 0).all():
        yield problem.evaluate(at.z + rows), slacks
