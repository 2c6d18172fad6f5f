"""Demonstrations for the consensus tests: the vertical arm, Euler at 0.05 s."""

from dataclasses import replace
from functools import cache

import numpy as np

from arm_core.model.motion import Motion
from arm_core.optimal.planner import plan
from arm_core.task_file import make_task
from arm_learning.experiments import ioc
from ioc_agents.segments import make_segments

CONTENT, WEIGHTS = ioc.TASK, ioc.WEIGHTS
TASK = make_task(CONTENT)
PEOPLE = make_task({"robot": "two_link"})


@cache
def exact_motion(index):
    start = np.random.default_rng(index + 2).uniform(-1, 1, 4) + np.array([1, 0, 0, 0])
    return replace(plan(TASK.with_weights(WEIGHTS), start, 3.0).motion, reference=None, label="")


def motions(count, noise=0.0, positions_only=False, seed=0):
    random = np.random.default_rng(seed)
    made = []
    for motion in map(exact_motion, range(count)):
        channels = (motion.position, motion.velocity, motion.effort)[: 1 if positions_only else 3]
        made.append(Motion(motion.time, *(x + random.normal(0, noise, x.shape) for x in channels)))
    return made


def segments(*arguments, **options):
    return make_segments(TASK, motions(*arguments, **options))


def short_segments(count):
    """Three steps each, which is too few for one segment to tell the weights."""
    wholes = segments(-(-count // 5))
    return [whole.piece(first, first + 3) for whole in wholes for first in range(0, 50, 10)][:count]


def guided(count, fumbled=(), rate=100, seed=0):
    """One recording of `count` arcs to about one goal, each with its way back, between rests."""
    random, phase = np.random.default_rng(seed), np.linspace(0, 1, 2 * rate)[:, None]
    share, here, parts = phase**3 * (10 - 15 * phase + 6 * phase**2), np.array([-0.9, 0.5]), []
    for number in range(count):
        arc = np.array([0.15, 0.55]) * (-1 if number in fumbled else 1) + random.normal(0, 0.02, 2)
        for there, bulge in (([0.1, 0.9], arc), ([-0.9, 0.5], 0)):
            there = there + random.normal(0, 0.03, 2)
            rows = here + share * (there - here) + np.sin(np.pi * share) * bulge
            parts += [np.tile(here, (rate, 1)), rows]
            here = there
    position = np.vstack([*parts, np.tile(here, (rate, 1))])
    position += random.normal(0, 1e-4, position.shape)
    return Motion(100 + np.arange(len(position)) / rate, position)


def worst_error(estimates, weights):
    """The largest relative error of any weight of any agent."""
    return max(np.abs(np.array(estimate.weights) / weights - 1).max() for estimate in estimates)


def finish(network, most_rounds=3000):
    """Run a `Network` until it has finished, and return its agents' estimates."""
    for _ in range(most_rounds):
        network.step()
        if network.finished:
            return network.estimates()
    raise AssertionError(f"the agents have not settled in {most_rounds} rounds")
