"""Policy iteration on model rollouts, from small errors outwards."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adp_controller.rollout.costates import improvements
from adp_controller.rollout.network import Learner
from adp_controller.rollout.policy import Decision, apply
from adp_controller.rollout.polynomial import fit_polynomial
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import WIDEST, draw_starts
from adp_controller.rollout.simulation import simulate, value
from arm_model.arrays import Array

# Each round's largest start, as a share of the working range.
NEAR_RADII = (0.25, 0.4)
FAR_RADII = (0.7, 1.0, 1.1, WIDEST, WIDEST, WIDEST)
ROUNDS = len(NEAR_RADII) + len(FAR_RADII)
FORGETTING = 0.7
POWER = 1.5


class Effort(NamedTuple):
    """For each round: its rollouts, and the network's steps; and the network's hidden layers."""

    rollouts: int
    steps: int
    widths: list[int]


SMALL_ARM, LARGE_ARM = Effort(220, 450, [48, 48]), Effort(700, 2500, [64, 64, 64])


class Lessons(NamedTuple):
    """States that rollouts passed through, with a row for each.

    Attributes:
        wanted: The trained terms' sum that would have been best.
        share: The time that the row stands for, over its rollout's cost.
        trust: Falls from 1 for rollouts that were far from optimal, whose `wanted` is rough.
    """

    modes: Array
    error: Array
    remainder: Array
    inputs: Array
    wanted: Array
    share: Array
    trust: Array


def train(
    rehearsal: Rehearsal, random: np.random.Generator, progress: Callable[[], object]
) -> Rehearsal:
    """Train the near terms, then the far ones. `progress` is called after each round."""
    policy = rehearsal.policy
    n = policy.design.arm.dof
    effort = SMALL_ARM if n <= 2 else LARGE_ARM
    seen: Lessons | None = None
    for radius in NEAR_RADII:
        seen = _gather(rehearsal, random, radius, effort.rollouts, seen)
        distance = policy.distance(seen.error)
        importance = seen.trust * np.exp(-(distance**2)) / (distance + 0.01) ** POWER
        near = fit_polynomial(seen.modes, seen.error, seen.remainder, seen.wanted, importance)
        rehearsal = rehearsal.with_terms(near=near)
        progress()

    learner = None
    paces = np.linspace(1, 0, len(FAR_RADII) + 1)
    for radius, pace in zip(FAR_RADII, paces, strict=False):
        seen = _gather(rehearsal, random, radius, effort.rollouts, seen)
        gate = np.exp(-(policy.distance(seen.error) ** 2))[:, None]
        wanted = seen.wanted - gate * near.torque(seen.modes, seen.error, seen.remainder)
        wanted /= np.maximum(1 - gate, 1e-9)
        importance = seen.share * seen.trust * (1 - gate[:, 0]) ** 2
        if learner is None:
            far = gate[:, 0] < 0.5
            torque_cost = policy.schedule.cost[:, 2 * n :, 2 * n :].mean(axis=0)
            scale = _output_scale(torque_cost, seen.wanted[far])
            learner = Learner(1.5 * seen.inputs[far], scale, effort.widths, random)
        fading = pace * np.minimum(1, np.linspace(2, 0, effort.steps))
        rehearsal = rehearsal.with_terms(far=learner.learn(seen.inputs, wanted, importance, fading))
        progress()
    return rehearsal


def _output_scale(torque_cost: Array, wanted: Array) -> Array:
    """A scale in which the square of a miss is its cost, and `wanted` is about 1."""
    factor = np.linalg.cholesky(torque_cost)
    result: Array = (np.sqrt(((wanted @ factor) ** 2).mean()) + 1e-12) * np.linalg.inv(factor)
    return result


def _gather(
    rehearsal: Rehearsal,
    random: np.random.Generator,
    radius: float,
    rollouts: int,
    earlier: Lessons | None,
) -> Lessons:
    """Roll the policy out and evaluate it. Earlier lessons are kept, with less trust."""
    policy, count = rehearsal.policy, rehearsal.steps
    sizes = radius * random.uniform(0.3, 1.7, (rollouts, 1)).clip(max=1)
    starts = draw_starts(random, policy.schedule.knots, sizes * policy.box)
    steps = list(simulate(policy, rehearsal.reference, starts, count))
    end = starts.time + count * policy.design.tick
    final = steps[-1].path[2, :, : len(policy.box)]
    cost = sum(step.cost for step in steps) + value(policy, end, final)
    better, saved = map(np.array, zip(*improvements(policy, steps, end), strict=True))
    waste = np.cumsum(saved, axis=0)[::-1] / cost
    trust = 1 / (1 + waste / (5 * np.median(waste[0]) + 1e-12))
    if DEBUG:
        print(radius, waste[0].mean(), np.median(waste[0]))

    # Errors shrink and change ever more slowly, so later steps are kept more sparsely.
    kept = np.unique((0.7 * count * np.linspace(0, 1, 24) ** 1.6).astype(int))
    did = Decision(*map(np.concatenate, zip(*(steps[i].decision for i in kept), strict=True)))
    wanted = did.trained + apply(did.softening, np.concatenate(better[::-1][kept]) - did.feedback)
    share = (np.gradient(kept)[:, None] / cost).ravel()
    new = Lessons(*did[3:], wanted, share, trust[kept].ravel())
    if earlier is None:
        return new
    earlier = earlier._replace(trust=FORGETTING * earlier.trust)
    return Lessons(*map(np.concatenate, zip(earlier, new, strict=True)))


DEBUG = False
