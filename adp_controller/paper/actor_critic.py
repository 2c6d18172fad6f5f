"""Equations 12 to 19 of Kamalapurkar et al., with the numbers of the code that they published.

The basis σ(ζ) of ζ = [e; x_d] is for two joints. In order: ½e₁², ½e₂², e₁e₃, e₁e₄, e₂e₃, e₂e₄,
½e₁²e₂², then ½e_i²·x_dj² with i outer and j inner.
"""

import math
from typing import NamedTuple

import numpy as np

from adp_controller.law import Target
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

CRITIC_GAIN = 1.25  # η_c
ACTOR_GAIN = 5.0  # η_a1
ACTOR_LEAK = 0.001  # η_a2
FORGETTING = 0.001  # λ
NORMALISATION = 0.005  # ν

INITIAL_CRITIC = 10.0
INITIAL_ACTOR = 6.0
INITIAL_GAIN = 2000.0  # Γ(0), times the identity

PROBING_TIME = 30.0
BASIS_SIZE = 23


def probe(time: float) -> Array:
    """The torque that excites the arm. It enters the plant, but neither ω nor δ."""
    t, sin, cos, pi, e = time, math.sin, math.cos, math.pi, math.e
    first = 20 * sin(232**0.5 * pi * t) * cos(20**0.5 * pi * t) + 6 * sin(18 * e**2 * t)
    first += 20 * cos(40 * t) * cos(21 * t)
    second = 20 * sin(132**0.5 * pi * t) * cos(10**0.5 * pi * t) + 6 * sin(8 * e * t)
    second += 20 * cos(10 * t) * cos(11 * t)
    ramp = math.tanh(2 * t)
    return np.array([2.55 * ramp * first, 0.01 * ramp * second])


def basis_rate(state: Array, state_rate: Array) -> Array:
    """ω = σ′·ζ̇, given ζ and ζ̇."""
    e1, e2, e3, e4 = state[:4].tolist()
    r1, r2, r3, r4 = state_rate[:4].tolist()
    squares, halved_rates = state * state, state * state_rate
    products = halved_rates[:4, None] * squares[4:] + squares[:4, None] * halved_rates[4:]
    own = (
        e1 * r1,
        e2 * r2,
        e1 * r3 + e3 * r1,
        e1 * r4 + e4 * r1,
        e2 * r3 + e3 * r2,
        e2 * r4 + e4 * r2,
        e1 * e2 * (e2 * r1 + e1 * r2),
    )
    return np.concatenate((own, products.ravel()))


def velocity_gradient(state: Array, weights: Array) -> Array:
    """∂(Wᵀσ)/∂e_v: the only part of σ′ᵀW that Gᵀ keeps."""
    by_position = state[:2].dot(weights[2:6].reshape(2, 2))
    result: Array = by_position + state[2:4] * weights[15:].reshape(2, 4).dot(state[4:] ** 2)
    return result


class Weights(NamedTuple):
    """Ŵ_c, Ŵ_a and the least-squares gain Γ; or their rates of change."""

    critic: Array
    actor: Array
    gain: Array

    @classmethod
    def initial(cls) -> "Weights":
        """The paper's."""
        ones = np.ones(BASIS_SIZE)
        return cls(INITIAL_CRITIC * ones, INITIAL_ACTOR * ones, INITIAL_GAIN * np.diag(ones))


class Evaluation(NamedTuple):
    """μ (equation 14), the regressor ω and the Bellman error δ (equation 16) at one state."""

    feedback: Array
    regressor: Array
    bellman_error: float


def evaluate(arm: Arm, cost: Array, weights: Weights, target: Target, error: Array) -> Evaluation:
    """Evaluate the actor and the critic, for the running cost [e, μ]ᵀ·cost·[e, μ]."""
    q, v = target.position + error[:2], target.velocity + error[2:]
    state = np.concatenate((error, target.position, target.velocity))
    slope = velocity_gradient(state, weights.actor)
    feedback = -0.5 * np.linalg.solve(arm.mass_matrix(q).dot(cost[4:, 4:]), slope)
    deviation = arm.acceleration(q, v, target.torque + feedback) - target.acceleration
    state_rate = np.concatenate((error[2:], deviation, target.velocity, target.acceleration))
    regressor = basis_rate(state, state_rate)
    both = np.concatenate((error, feedback))
    return Evaluation(feedback, regressor, weights.critic.dot(regressor) + both.dot(cost).dot(both))


def rates(weights: Weights, evaluation: Evaluation) -> Weights:
    """Equations 17 to 19 as they stand, in continuous time."""
    direction = weights.gain.dot(evaluation.regressor)
    normaliser = 1 + NORMALISATION * evaluation.regressor.dot(direction)
    shrinking = np.outer(direction, direction) / normaliser
    return Weights(
        -CRITIC_GAIN * evaluation.bellman_error / normaliser * direction,
        ACTOR_GAIN * (weights.critic - weights.actor) - ACTOR_LEAK * weights.actor,
        CRITIC_GAIN * (FORGETTING * weights.gain - shrinking),
    )


def sampled_update(weights: Weights, evaluation: Evaluation, tick: float) -> Weights:
    """The same equations over one tick, as recursive least squares, which keeps Γ positive.

    Forgetting stops whenever Γ's trace is back at its initial value, so Γ is bounded.
    """
    direction = weights.gain.dot(evaluation.regressor)
    size = float(evaluation.regressor.dot(direction))
    # ωᵀΓω can halve within a tick, so the normalisation takes its value at the tick's middle.
    middle = size * math.exp(-CRITIC_GAIN * tick / 2 * size / (1 + NORMALISATION * size))
    step = 1 / ((1 + NORMALISATION * middle) / (CRITIC_GAIN * tick) + size)
    critic = weights.critic - step * evaluation.bellman_error * direction
    gain = weights.gain - step * (direction[:, None] * direction)
    room = BASIS_SIZE * INITIAL_GAIN / gain.trace()
    gain *= min(math.exp(CRITIC_GAIN * FORGETTING * tick), room)
    pull = ACTOR_GAIN + ACTOR_LEAK
    actor = weights.actor - math.expm1(-pull * tick) * (ACTOR_GAIN / pull * critic - weights.actor)
    return Weights(critic, actor, gain)


class History(NamedTuple):
    """A row for each time."""

    time: Array
    error: Array
    critic: Array
    actor: Array
    bellman_error: Array


def learn_continuously(
    arm: Arm, reference: Reference, cost: Array, error: Array, duration: float
) -> History:
    """Integrate equations 4 and 14 to 19 from the paper's initial weights and this error."""
    from scipy.integrate import solve_ivp

    def unpack(time: float, packed: Array) -> tuple[Weights, Target, Evaluation]:
        square = packed[4:].reshape(-1, BASIS_SIZE)
        weights = Weights(square[0], square[1], square[2:])
        q, v, a = reference.at(time)
        target = Target(q, v, a, arm.inverse_dynamics(q, v, a))
        return weights, target, evaluate(arm, cost, weights, target, packed[:4])

    def derivative(time: float, packed: Array) -> Array:
        weights, target, evaluation = unpack(time, packed)
        torque = target.torque + evaluation.feedback + (probe(time) if time < PROBING_TIME else 0)
        a = arm.acceleration(target.position + packed[:2], target.velocity + packed[2:4], torque)
        changes = (packed[2:4], a - target.acceleration, *rates(weights, evaluation))
        return np.concatenate(changes, axis=None)

    start = np.concatenate((error, *Weights.initial()), axis=None)
    times = np.linspace(0, duration, 1201)
    rows = solve_ivp(derivative, (0, duration), start, t_eval=times, rtol=1e-6, atol=1e-8).y.T
    weights, _, evaluations = zip(*map(unpack, times, rows), strict=True)
    return History(
        times,
        rows[:, :4],
        np.array([w.critic for w in weights]),
        np.array([w.actor for w in weights]),
        np.array([evaluation.bellman_error for evaluation in evaluations]),
    )
