"""The direction of one iteration: a quadratic model of the problem, solved inside its bounds."""

from dataclasses import dataclass

import numpy as np

from arm_model.arrays import Array
from ioc_agents.planning.kkt import NewtonSystem, quadratic_form
from ioc_agents.planning.problem import Iterate

SMALLEST_GAP = 1e-11  # the barrier's final share of the cost
# The most Newton steps on one model, with and without curvature.
CURVED_SOLVES, ROUGH_SOLVES = 10, 3


@dataclass(frozen=True, eq=False)
class Direction:
    """A step towards the optimum of cost − barrier·Σ log(slack), which stays inside the bounds.

    Attributes:
        costates: Those at the step's end; so are `duals`.
        unmet: The share of the defects that the step leaves.
        decrement: Twice the fall in cost that is still to be had, by the model.
    """

    system: NewtonSystem
    rows: Array
    costates: Array
    duals: Array
    unmet: float
    barrier: float
    decrement: float


def find_direction(iterate: Iterate, curvature: Array | None) -> Direction:
    """Use as much of the curvature as leaves the model convex. None is Gauss-Newton."""
    convex = iterate.at.hessian()
    if curvature is not None:
        for share in (1.0, 0.7, 0.3):
            if direction := _descend(iterate, convex, convex + share * curvature, CURVED_SOLVES):
                return direction
    direction = _descend(iterate, convex, convex, ROUGH_SOLVES)
    assert direction, "a convex model always gives one"
    return direction


def _descend(iterate: Iterate, convex: Array, hessian: Array, solves: int) -> Direction | None:
    """Newton steps on the model, which are far cheaper than a new model, while bounds hinder."""
    at, problem, slacks, duals = iterate.at, iterate.at.problem, iterate.slacks, iterate.duals
    found, rows, costates, unmet = None, np.zeros_like(at.z), iterate.costates, 1.0
    for _ in range(solves):
        stiffness = problem.scatter(duals / slacks)
        system = NewtonSystem(hessian, stiffness, at.steps.jacobian[:-1])
        gradient, defects = at.gradient + (hessian @ rows[:, :, None])[..., 0], unmet * at.defects
        step = system.solve(gradient, defects)[0]
        held = float(np.vdot(stiffness, step**2))
        decrement = quadratic_form(convex, step) + held
        curved = quadratic_form(hessian, step) + held
        if hessian is not convex and not (system.may_be_convex and curved > decrement / 100):
            break
        gap = _next_gap(slacks, duals, problem.slack_changes(step), decrement)
        excess = max(gap - SMALLEST_GAP * at.scale, 0.0)
        barrier = (SMALLEST_GAP * at.scale + excess) / max(len(slacks), 1)
        push = problem.scatter(problem.sides * barrier / slacks)
        step, new_costates = system.solve(gradient - push, defects)

        change = problem.slack_changes(step)
        dual_change = (barrier - duals * change) / slacks - duals
        reach = 1 - np.clip(decrement / at.scale, 1e-6, 0.01)
        length = _longest(reach * slacks, change)
        duals = duals + _longest(reach * duals, dual_change) * dual_change
        slacks, rows, unmet = slacks + length * change, rows + length * step, unmet * (1 - length)
        costates = costates + length * (new_costates - costates)
        held = float(np.vdot(stiffness, step**2))
        total = quadratic_form(convex, rows + (1 - length) * step) + held + excess
        found = Direction(system, rows, costates, duals, unmet, barrier, total)
        if length > 0.9 and held < (total + 10 * SMALLEST_GAP * at.scale) / 100:
            break
    return found


def _next_gap(slacks: Array, duals: Array, change: Array, decrement: float) -> float:
    """Mehrotra's rule on the step without a barrier, but never far ahead of the decrement."""
    if not (gap := float(slacks @ duals)):
        return 0.0
    dual_change = -duals * (1 + change / slacks)
    reachable = (slacks + _longest(slacks, change) * change) @ (
        duals + _longest(duals, dual_change) * dual_change
    )
    return max(gap * min(float(reachable) / gap, 1) ** 3, min(decrement / 100, gap))


def _longest(values: Array, changes: Array) -> float:
    """The longest step, up to 1, that keeps positive `values` from going negative."""
    return 1 / float(np.max(-changes / values, initial=1.0))
