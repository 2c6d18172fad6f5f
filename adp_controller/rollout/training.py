"""Policy iteration for the actor's far terms, on model rollouts from ever larger errors."""

import math
import mmap
import multiprocessing
import os
import signal
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from adp_controller.rollout.actor import Actor, Decision, FarTerms
from adp_controller.rollout.network import Learner, Network
from adp_controller.rollout.problem import Design
from adp_controller.rollout.rollouts import Starts, improvements, simulate, value
from adp_controller.rollout.schedule import Schedule, whole_schedule
from arm_core.arrays import Array
from arm_core.model.integrators import substeps
from arm_core.model.references import Reference

WIDEST = 1.25  # training and validation reach this multiple of the working range
RADII = (0.6, 0.9, 1.1, *[WIDEST] * 5)  # each round's largest start, as such a multiple
MOST_MODES = 14
FORGETTING = 0.7
LEFT_OVER = 0.03
# The far terms fade at this multiple of the speed that 99% of their samples stay below.
SPEED_MARGIN = 2.5
VALIDATION_STARTS = 200
TRUE_TICK_STARTS, TRUE_TICKS = 12, 500
SLACK = 2.0  # no validation start may cost more than this times what it does untrained


class Effort(NamedTuple):
    """A rollout's longest tick and most steps; a round's rollouts and fitting steps; the layers."""

    tick: float
    steps: int
    rollouts: int
    fitting_steps: int
    widths: list[int]


SMALL_ARM = Effort(0.04, 70, 130, 220, [48, 48])
LARGE_ARM = Effort(0.025, 50, 300, 600, [80, 80, 80])


class Samples(NamedTuple):
    """States that rollouts passed through, with a row for each.

    Attributes:
        wanted: The trained torque that would have been best.
        weight: The time that the row stands for, over its rollout's cost. It is less for rollouts
            that were far from optimal, whose `wanted` is rough.
    """

    error: Array
    inputs: Array
    wanted: Array
    weight: Array


def far_terms(actor: Actor, reference: Reference, seed: int) -> FarTerms | None:
    """Trained terms for an actor, or None if they do not lower its cost from fresh starts."""
    effort = SMALL_ARM if actor.design.arm.dof <= 2 else LARGE_ARM
    for_training, for_validation = np.random.default_rng(seed).spawn(2)
    horizon = max(4 / actor.slowest, 0.3)
    tick = max(min(horizon / 60, effort.tick), actor.design.tick)
    steps = min(math.ceil(horizon / tick), effort.steps)
    coarse = coarse_actor(replace(actor, far=None), reference, tick)
    far = _train(coarse, reference, steps, effort, for_training)

    sizes = WIDEST * for_validation.uniform(0.02, 2.0, (VALIDATION_STARTS, 1)).clip(max=1)
    starts = _draw_starts(for_validation, actor, sizes)
    few = Starts(starts.time[:TRUE_TICK_STARTS], starts.error[:TRUE_TICK_STARTS])
    fine = replace(actor, design=_integrable(actor.design, reference))
    for model, some, count in ((coarse, starts, 2 * steps), (fine, few, TRUE_TICKS)):
        after, before = (_cost(replace(model, far=f), reference, some, count) for f in (far, None))
        if not (after.sum() < before.sum() and (after < SLACK * before).all()):
            return None
    return far


def coarse_actor(actor: Actor, reference: Reference, tick: float) -> Actor:
    """The actor for a longer tick, where rollouts are cheap. It has that tick's optimal gain."""
    design, schedule = actor.design, actor.schedule
    coarse = _integrable(replace(design, tick=tick, lag=tick / 2), reference)
    solved = whole_schedule(coarse, reference)
    optimal, inverse_mass, value = (
        solved.knots.rows(table, schedule.knots.times)
        for table in (solved.optimal, solved.inverse_mass, solved.value)
    )
    # With this damping, a trained torque does over a long tick what it does over many short.
    damping = schedule.damping * max(1.0, coarse.lag / design.lag)
    gain = optimal + damping @ inverse_mass @ optimal
    tables = schedule._replace(gain=gain, damping=damping, value=value)
    return replace(Actor.of(coarse, tables, actor.box), far=actor.far)


def _integrable(design: Design, reference: Reference) -> Design:
    """Add the rotor inertia that lets RK4 take a whole tick. Friction rules such joints anyway."""
    arm = design.arm
    if substeps(arm, reference.at(reference.survey_times(20))[0], design.tick) == 1:
        return design
    extra = design.tick * arm.friction_slope(np.zeros(arm.dof)) / 2
    return replace(design, arm=arm.with_parameters(rotor_inertia=arm.rotor_inertia + extra))


def _modes(schedule: Schedule, reference: Reference) -> Array:
    """(knots, MOST_MODES): a constant, then principal components of how the problem varies.

    They play the part of a periodic reference's harmonics, and exist for any reference.
    """

    def normalised(columns: Array) -> Array:
        varying = columns - columns.mean(axis=0)
        size = np.linalg.norm(varying)
        return varying / size if size > 1e-6 * np.linalg.norm(columns) else 0 * varying

    def components(columns: Array, most: int) -> Array:
        squares, directions = np.linalg.eigh(columns.T @ columns)
        return columns @ directions[:, squares > 1e-5][:, ::-1][:, :most]

    count = len(schedule.gain)
    tables = (schedule.optimal, schedule.slope, *reference.at(schedule.knots.times))
    signals = np.hstack([normalised(table.reshape(count, -1)) for table in tables])
    leading = components(signals, 8)
    products = (leading[:, :, None] * leading[:, None]).reshape(count, -1)
    modes = components(np.hstack([signals, normalised(products)]), MOST_MODES - 1)
    unused = np.zeros((count, MOST_MODES - 1 - modes.shape[1]))
    return np.hstack([np.ones((count, 1)), modes / modes.std(axis=0), unused])


def _draw_starts(random: np.random.Generator, actor: Actor, sizes: Array) -> Starts:
    """One start within each of `sizes` times the working range, at times spread over the knots."""
    count, knots = len(sizes), actor.schedule.knots
    span = min(knots.spacing * knots.intervals, knots.expiry)
    time = span * (random.permutation(count) + random.random(count)) / count
    return Starts(time, sizes * actor.box * random.uniform(-1, 1, (count, len(actor.box))))


def _cost(actor: Actor, reference: Reference, starts: Starts, steps: int) -> Array:
    """Each rollout's cost, with the critic's value of the error that is left."""
    total = np.zeros(len(starts.time))
    for step in simulate(actor, reference, starts, steps):
        total += step.cost
    end = starts.time + steps * actor.design.tick
    return total + value(actor, end, step.path[2, :, : len(actor.box)])


def _train(
    actor: Actor, reference: Reference, steps: int, effort: Effort, random: np.random.Generator
) -> FarTerms:
    states, n = len(actor.box), actor.design.arm.dof
    silent = Network([np.zeros((MOST_MODES + 9 * n, n))] * 2)
    far = FarTerms(silent, _modes(actor.schedule, reference), math.inf)
    seen: Samples | None = None
    learner: Learner | None = None
    for radius, pace in zip(RADII, np.linspace(1, 0, len(RADII), endpoint=False), strict=True):
        sizes = radius * random.uniform(0.05, 1.6, (effort.rollouts, 1)).clip(max=1)
        new = _gather(replace(actor, far=far), reference, _draw_starts(random, actor, sizes), steps)
        earlier = [] if seen is None else [seen._replace(weight=FORGETTING * seen.weight)]
        seen = Samples(*map(np.concatenate, zip(*earlier, new, strict=True)))
        opening = 1 - actor.gate(actor.distance(seen.error))
        importance = seen.weight * opening**2
        speeds = random.choice(actor.speed(seen.error), 5000, p=importance / importance.sum())
        far = far._replace(top_speed=SPEED_MARGIN * float(np.quantile(speeds, 0.99)))
        share = replace(actor, far=far).far_share(seen.error)
        if learner is None:
            # Its typical output is about 1, and a miss squared is that miss's cost.
            factor = np.linalg.cholesky(actor.schedule.cost[:, states:, states:].mean(axis=0))
            typical = opening >= min(0.5, np.median(opening))
            size = np.sqrt(((seen.wanted[typical] @ factor) ** 2).mean()) + 1e-12
            scale = 2 * size * np.linalg.inv(factor)
            learner = Learner(2 * seen.inputs[typical], scale, effort.widths, random)
        wanted = seen.wanted / np.maximum(opening * share, 1e-9)[:, None]
        paces = pace * np.minimum(1, np.linspace(2, 0, effort.fitting_steps))
        far = far._replace(network=learner.learn(seen.inputs, wanted, importance * share**2, paces))
    return far


def _gather(actor: Actor, reference: Reference, starts: Starts, count: int) -> Samples:
    """Roll the actor out, and find the torques that would have been better."""
    steps = list(simulate(actor, reference, starts, count))
    end = starts.time + count * actor.design.tick
    left = value(actor, end, steps[-1].path[2, :, : len(actor.box)])
    to_go = left + np.cumsum([step.cost for step in steps[::-1]], axis=0)[::-1]
    cost = to_go[0]
    better, saved = map(np.array, zip(*improvements(actor, steps, end), strict=True))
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
    error = np.concatenate([steps[i].path[0, :, : len(actor.box)] for i in kept])
    weight = (np.gradient(kept)[:, None] / cost * trust[kept]).ravel()
    return Samples(error, did.inputs, did.trained + change / (1 + promise), weight)


class Background:
    """`far_terms` in a forked process, which gets only the CPU that nothing else wants.

    A thread would hold the interpreter's lock against the ticks. The result comes back as plain
    numbers in shared memory.
    """

    def __init__(self, actor: Actor, reference: Reference, seed: int) -> None:
        n = actor.design.arm.dof
        sizes = [MOST_MODES + 9 * n, *(SMALL_ARM if n <= 2 else LARGE_ARM).widths]
        shapes = [(1,), (len(actor.schedule.gain), MOST_MODES), (sizes[0], n), (sizes[-1], n)]
        for before, after in pairwise(sizes):
            shapes += [(before, after), (after,)]
        self._shared = [np.frombuffer(mmap.mmap(-1, 8 * math.prod(s))).reshape(s) for s in shapes]
        self._process = multiprocessing.get_context("fork").Process(
            target=self._run, args=(actor, reference, seed, os.getpid()), daemon=True
        )
        self._process.start()

    def _run(self, actor: Actor, reference: Reference, seed: int, parent: int) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # the parent's sockets and pipes are its own
        signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or os._exit(1))
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        if (far := far_terms(actor, reference, seed)) is not None:
            parts = (far.top_speed, far.modes, *far.network.weights)
            for shared, part in zip(self._shared, parts, strict=True):
                shared[:] = np.asarray(part)
        os._exit(far is None)

    @property
    def done(self) -> bool:
        """Whether the process has ended."""
        return self._process.exitcode is not None

    def result(self) -> FarTerms | None:
        """The far terms, if it has ended and they passed validation."""
        top_speed, modes, *weights = self._shared
        passed = self._process.exitcode == 0
        return FarTerms(Network(weights), modes, float(top_speed[0])) if passed else None
