"""The paper's own experiment: the arm and the learning laws as one differential equation."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

from adp_controller.law import Target
from adp_controller.paper import basis
from adp_controller.paper.actor_critic import Evaluation, Weights, evaluate, rates
from adp_controller.paper.constants import PROBING_TIME, probe
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.references import Reference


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

    def unpack(time: float, packed: Array) -> tuple[Weights, Target, Evaluation]:
        square = packed[4:].reshape(-1, basis.SIZE)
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
