"""Equations 14 to 19 of Kamalapurkar et al."""

import math
from typing import NamedTuple

import numpy as np

from adp_controller.law import Target
from adp_controller.paper import basis
from adp_controller.paper import constants as c
from arm_core.arrays import Array
from arm_core.model.arm import Arm


class Weights(NamedTuple):
    """Ŵ_c, Ŵ_a and the least-squares gain Γ; or their rates of change."""

    critic: Array
    actor: Array
    gain: Array

    @classmethod
    def initial(cls) -> "Weights":
        """The paper's."""
        ones = np.ones(basis.SIZE)
        return cls(c.INITIAL_CRITIC * ones, c.INITIAL_ACTOR * ones, c.INITIAL_GAIN * np.diag(ones))


class Evaluation(NamedTuple):
    """μ (equation 14), the regressor ω and the Bellman error δ (equation 16) at one state."""

    feedback: Array
    regressor: Array
    bellman_error: float


def evaluate(arm: Arm, cost: Array, weights: Weights, target: Target, error: Array) -> Evaluation:
    """Evaluate the actor and the critic, for the running cost [e, μ]ᵀ·cost·[e, μ]."""
    q, v = target.position + error[:2], target.velocity + error[2:]
    state = np.concatenate((error, target.position, target.velocity))
    slope = basis.velocity_gradient(state, weights.actor)
    feedback = -0.5 * np.linalg.solve(arm.mass_matrix(q).dot(cost[4:, 4:]), slope)
    deviation = arm.acceleration(q, v, target.torque + feedback) - target.acceleration
    state_rate = np.concatenate((error[2:], deviation, target.velocity, target.acceleration))
    regressor = basis.rate(state, state_rate)
    both = np.concatenate((error, feedback))
    return Evaluation(feedback, regressor, weights.critic.dot(regressor) + both.dot(cost).dot(both))


def rates(weights: Weights, evaluation: Evaluation) -> Weights:
    """Equations 17 to 19 as they stand, in continuous time."""
    direction = weights.gain.dot(evaluation.regressor)
    normaliser = 1 + c.NORMALISATION * evaluation.regressor.dot(direction)
    shrinking = np.outer(direction, direction) / normaliser
    return Weights(
        -c.CRITIC_GAIN * evaluation.bellman_error / normaliser * direction,
        c.ACTOR_GAIN * (weights.critic - weights.actor) - c.ACTOR_LEAK * weights.actor,
        c.CRITIC_GAIN * (c.FORGETTING * weights.gain - shrinking),
    )


def sampled_update(weights: Weights, evaluation: Evaluation, tick: float) -> Weights:
    """The same equations over one tick, as recursive least squares, which keeps Γ positive.

    Forgetting stops whenever Γ's trace is back at its initial value, so Γ is bounded.
    """
    direction = weights.gain.dot(evaluation.regressor)
    size = float(evaluation.regressor.dot(direction))
    # ωᵀΓω can halve within a tick, so the normalisation takes its value at the tick's middle.
    middle = size * math.exp(-c.CRITIC_GAIN * tick / 2 * size / (1 + c.NORMALISATION * size))
    step = 1 / ((1 + c.NORMALISATION * middle) / (c.CRITIC_GAIN * tick) + size)
    critic = weights.critic - step * evaluation.bellman_error * direction
    gain = weights.gain - step * (direction[:, None] * direction)
    room = basis.SIZE * c.INITIAL_GAIN / gain.trace()
    gain *= min(math.exp(c.CRITIC_GAIN * c.FORGETTING * tick), room)
    pull = c.ACTOR_GAIN + c.ACTOR_LEAK
    actor = weights.actor - math.expm1(-pull * tick) * (
        c.ACTOR_GAIN / pull * critic - weights.actor
    )
    return Weights(critic, actor, gain)
