"""Many closed-loop rollouts on the model at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adp_controller.law import Target, targets
from adp_controller.rollout.policy import Decision, Policy, apply
from adp_controller.rollout.sampling import Starts
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

RUNAWAY = 50.0
_BLOCK = 50


class Step(NamedTuple):
    """One tick of every rollout.

    Attributes:
        path: [e, μ] at the tick's start, middle and end, (3, N, 3n), with μ after the limits.
        weights: H, (N, 3n, 3n).
        cost: The tick's cost, (N,).
    """

    target: Target
    decision: Decision
    path: Array
    weights: Array
    cost: Array


def simulate(policy: Policy, reference: Reference, starts: Starts, steps: int) -> Iterator[Step]:
    """Hold μ over each of the design's ticks. u_d is not held, so that e = 0 stays at 0."""
    arm, tick, limit = policy.design.arm, policy.design.tick, policy.design.torque_limit
    error, states = starts.error, 2 * arm.dof
    for centre, stages in _stages(arm, reference, starts.time, tick, steps):
        target = stages[1]
        decision = policy.decide(centre, target, error)
        feedback = (target.torque + decision.feedback).clip(-limit, limit) - target.torque
        middle, end = _advance(arm, stages, error, feedback, tick)
        path = np.empty((3, len(error), states + arm.dof))
        path[..., :states], path[..., states:] = (error, middle, end), feedback
        weights = policy.schedule.knots.rows(policy.schedule.cost, centre)
        rates = np.einsum("sni,sni->sn", path, apply(weights, path))
        yield Step(target, decision, path, weights, tick / 6 * (rates.sum(axis=0) + 3 * rates[1]))
        error = end


def value(policy: Policy, time: Array, error: Array) -> Array:
    """The critic's quadratic part eᵀPe."""
    matrices = policy.schedule.knots.rows(policy.schedule.value, time)
    result: Array = np.einsum("ni,ni->n", error, apply(matrices, error))
    return result


def _stages(
    arm: Arm, reference: Reference, time: Array, tick: float, steps: int
) -> Iterator[tuple[Array, list[Target]]]:
    """Each tick's centre, and the reference at its start, middle and end."""
    for first in range(0, steps, _BLOCK):
        count = min(_BLOCK, steps - first)
        times = time + tick * (first + np.arange(2 * count + 1)[:, None] / 2)
        table = np.reshape(targets(arm, reference, times.ravel()), (4, *times.shape, -1))
        for i in range(0, 2 * count, 2):
            yield times[i + 1], [Target(*table[:, j]) for j in (i, i + 1, i + 2)]


def _advance(
    arm: Arm, stages: list[Target], error: Array, feedback: Array, tick: float
) -> tuple[Array, Array]:
    """The error in the middle and at the end of a tick, by RK4."""

    def rate(target: Target, e: Array) -> Array:
        q, v = target.position + e[:, : arm.dof], target.velocity + e[:, arm.dof :]
        a = batch.accelerations(arm, q, v, target.torque + feedback)
        return np.hstack([e[:, arm.dof :], a - target.acceleration])

    k1 = rate(stages[0], error)
    k2 = rate(stages[1], error + tick / 2 * k1)
    k3 = rate(stages[1], error + tick / 2 * k2)
    k4 = rate(stages[2], error + tick * k3)
    middle = error + tick / 24 * (5 * k1 + 4 * (k2 + k3) - k4)
    end = error + tick / 6 * (k1 + 2 * (k2 + k3) + k4)
    return middle.clip(-RUNAWAY, RUNAWAY), end.clip(-RUNAWAY, RUNAWAY)
