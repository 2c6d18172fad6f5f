"""Policy iteration on model rollouts, from small errors outwards."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adp_controller.rollout.costates import improvements
from adp_controller.rollout.network import Learner
from adp_controller.rollout.policy import Decision, Policy, nearness
from adp_controller.rollout.polynomial import Polynomial, fit_polynomial
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import FEW_JOINTS, WIDEST, draw_starts
from adp_controller.rollout.simulation import simulate, value
from arm_core.arrays import Array, Mask

# Each round's largest start, as a share of the working range.
NEAR_RADII = (0.06, 0.18)
FAR_RADII = (0.6, 0.9, 1.1, *[WIDEST] * 7)
ROUNDS = len(NEAR_RADII) + len(FAR_RADII)
REFIT_ROUNDS = 3  # far rounds change the near terms little, so only every so many fits them
FORGETTING = 0.7
LEFT_OVER = 0.03
# The far terms fade at this multiple of the speed that 99% of their lessons stay below.
SPEED_MARGIN = 2.5


class Effort(NamedTuple):
    """A near and a far round's rollouts; the network's steps in a round, and its hidden layers."""

    near_rollouts: int
    rollouts: int
    steps: int
    widths: list[int]


SMALL_ARM, LARGE_ARM = Effort(220, 130, 220, [48, 48]), Effort(300, 400, 750, [80, 80, 80])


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

    def rows(self, chosen: Mask) -> "Lessons":
        """Some of them."""
        return Lessons(*(column[chosen] for column in self))


def train(
    rehearsal: Rehearsal, random: np.random.Generator, progress: Callable[[], object]
) -> Rehearsal:
    """Train the near terms, and from the first far round both. Calls `progress` after each."""
    policy = rehearsal.policy
    effort = SMALL_ARM if policy.design.arm.dof <= FEW_JOINTS else LARGE_ARM
    paces = [0.0] * len(NEAR_RADII) + np.linspace(1, 0, len(FAR_RADII), endpoint=False).tolist()
    seen: Lessons | None = None
    learner: Learner | None = None
    for index, (radius, pace) in enumerate(zip(NEAR_RADII + FAR_RADII, paces, strict=True)):
        # Near terms must be precise, and so they need rollouts that leave less over.
        course = rehearsal if pace else replace(rehearsal, steps=2 * rehearsal.steps)
        rollouts = effort.rollouts if pace else effort.near_rollouts
        seen = _gather(course, random, radius, rollouts, seen)
        if not pace or (ROUNDS - 1 - index) % REFIT_ROUNDS == 0:
            rehearsal = rehearsal.with_terms(near=_fit_near(policy, seen))
        if pace:
            gate = nearness(policy.distance(seen.error))
            near = rehearsal.policy.near_torque(seen.modes, seen.error, seen.remainder)
            importance = seen.share * seen.trust * (1 - gate) ** 2
            speeds = random.choice(policy.speed(seen.error), 5000, p=importance / importance.sum())
            rehearsal = rehearsal.with_terms(top_speed=SPEED_MARGIN * np.quantile(speeds, 0.99))
            familiar = rehearsal.policy.familiarity(seen.error)
            wanted = (seen.wanted - near) / np.maximum((1 - gate) * familiar, 1e-9)[:, None]
            learner = learner or _learner(policy, seen.rows(gate < 0.5), effort.widths, random)
            fading = pace * np.minimum(1, np.linspace(2, 0, effort.steps))
            far = learner.learn(seen.inputs, wanted, importance * familiar**2, fading)
            rehearsal = rehearsal.with_terms(far=far)
        progress()
    return rehearsal


def _fit_near(policy: Policy, seen: Lessons) -> Polynomial:
    """Small errors count for more, so that the second-order terms come out right."""
    distance = policy.distance(seen.error)
    importance = seen.trust * nearness(distance) / (distance + 0.003) ** 1.7
    close = (distance > 3e-4) & (distance < 2)
    modes, error, remainder, _, wanted, *_ = seen.rows(close)
    return fit_polynomial(modes, error, remainder, wanted, importance[close])


def _learner(
    policy: Policy, typical: Lessons, widths: list[int], random: np.random.Generator
) -> Learner:
    """One whose typical output is about 1, and in which a miss squared is its cost."""
    states = len(policy.box)
    factor = np.linalg.cholesky(policy.schedule.cost[:, states:, states:].mean(axis=0))
    size = np.sqrt(((typical.wanted @ factor) ** 2).mean()) + 1e-12
    return Learner(2 * typical.inputs, 2 * size * np.linalg.inv(factor), widths, random)


def _gather(
    rehearsal: Rehearsal,
    random: np.random.Generator,
    radius: float,
    rollouts: int,
    earlier: Lessons | None,
) -> Lessons:
    """Roll the policy out and evaluate it. Earlier lessons are kept, with less trust."""
    policy, count = rehearsal.policy, rehearsal.steps
    sizes = radius * random.uniform(0.05, 1.6, (rollouts, 1)).clip(max=1)
    starts = draw_starts(random, policy.schedule.knots, sizes * policy.box)
    steps = list(simulate(policy, rehearsal.reference, starts, count))
    end = starts.time + count * policy.design.tick
    final = steps[-1].path[2, :, : len(policy.box)]
    left = value(policy, end, final)
    to_go = left + np.cumsum([step.cost for step in steps[::-1]], axis=0)[::-1]
    cost = to_go[0]
    better, saved = map(np.array, zip(*improvements(policy, steps, end), strict=True))
    waste = np.cumsum(saved, axis=0)[::-1] / cost
    trust = 1 / (1 + waste / (5 * np.median(waste[0]) + 1e-12))
    # The sweep takes the cost that is left at the end to be quadratic, which it is not quite.
    trust /= 1 + (left / to_go / LEFT_OVER) ** 2

    # Errors shrink and change ever more slowly, so later steps are kept more sparsely.
    kept = np.unique((0.65 * count * np.linspace(0, 1, 24) ** 1.6).astype(int))
    did = Decision(*map(np.concatenate, zip(*(steps[i].decision for i in kept), strict=True)))
    change = np.concatenate(better[::-1][kept]) - did.feedback
    change += (did.damping @ np.linalg.solve(did.mass, change[..., None]))[..., 0]
    # A Gauss-Newton step overshoots where it promises to save much of the cost.
    promise = (waste * cost / to_go)[kept].clip(0, 1).reshape(-1, 1)
    wanted = did.trained + change / (1 + promise)
    share = (np.gradient(kept)[:, None] / cost).ravel()
    new = Lessons(*did[4:], wanted, share, trust[kept].ravel())
    if earlier is None:
        return new
    earlier = earlier._replace(trust=FORGETTING * earlier.trust)
    return Lessons(*map(np.concatenate, zip(earlier, new, strict=True)))
