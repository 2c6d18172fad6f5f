"""Finding the errors from which a policy works, on starts that training never saw."""

import math
from dataclasses import replace

import numpy as np

from adp_controller.rollout.policy import Policy, Region
from adp_controller.rollout.rehearsal import Rehearsal, integrable
from adp_controller.rollout.sampling import WIDEST, Starts, draw_starts
from adp_controller.rollout.simulation import simulate, value
from arm_core.arrays import Array
from arm_core.model.references import Reference

STARTS = 400
SETTLED = 0.02  # the share of a start's cost that may be left at the end
CHECKED_STARTS = 12
CHECKED_TICKS = 500
SLACK = 1.5


def validate(policy: Policy, rehearsal: Rehearsal, random: np.random.Generator) -> Region:
    """The largest box of errors in which every start converges, and how far those starts stray.

    All starts run on the rehearsal. A few also run at the true tick, where they must cost about
    the same: that shows that the weights carry over.
    """
    box = policy.box
    sizes = WIDEST * random.uniform(0.02, 2.0, (STARTS, 1)).clip(max=1)
    starts = draw_starts(random, policy.schedule.knots, sizes * box)
    coarse = rehearsal.policy.design.tick
    steps = min(math.ceil(6 * rehearsal.settling / coarse), 3 * rehearsal.steps)
    costs, left, strayed = _run(rehearsal.policy, rehearsal.reference, starts, steps)
    expected = math.exp(-steps * coarse / rehearsal.settling)
    passed = left <= max(SETTLED, expected) * (costs[-1] + left)

    shared = min(steps, math.ceil(CHECKED_TICKS * policy.design.tick / coarse))
    few = Starts(*(column[:CHECKED_STARTS] for column in starts))
    policy = replace(policy, design=integrable(policy.design, policy.schedule))
    ticks = round(shared * coarse / policy.design.tick)
    true_costs = _run(policy, rehearsal.reference, few, ticks)[0][-1]
    passed[:CHECKED_STARTS] &= true_costs <= SLACK * costs[shared - 1, :CHECKED_STARTS]

    reach = np.abs(starts.error / box).max(axis=1)
    radius = WIDEST if passed.all() else 0.9 * reach[~passed].min()
    furthest = strayed[reach <= radius].max(axis=0, initial=0.0)
    return Region(radius * box, 1.3 * np.maximum(furthest, radius * box))


def _run(
    policy: Policy, reference: Reference, starts: Starts, steps: int
) -> tuple[Array, Array, Array]:
    """The cost up to each step, the value that is left at the end, and each largest |e|."""
    costs, strayed = [], np.abs(starts.error)
    for step in simulate(policy, reference, starts, steps):
        error = step.path[2, :, : strayed.shape[1]]
        strayed = np.maximum(strayed, np.abs(error))
        costs.append(step.cost)
    left = value(policy, starts.time + steps * policy.design.tick, error)
    return np.cumsum(costs, axis=0), left, strayed
