"""Policy evaluation: many closed-loop rollouts on the model, and the costates λ = ∇V along them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adp_controller.law import Target, targets
from adp_controller.rollout.actor import Actor, Decision, apply
from adp_controller.rollout.schedule import discretise, flows, transposed
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import Reference
from arm_core.optimal.riccati import backward_step
from arm_core.optimal.steps import RK4, runge_kutta

RUNAWAY = 50.0  # errors are clipped to this, so that a rollout that fails stays finite
# Speeds past this share of their limit are paid for: a whole limit more, for a second, costs this
# many returns from the edge of the working range.
SPEED_SHARE, SPEED_PENALTY = 0.9, 3.0


class Starts(NamedTuple):
    """A time (N,) and an error (N, 2n) for each rollout."""

    time: Array
    error: Array


class Step(NamedTuple):
    """One tick of every rollout.

    Attributes:
        path: [e, μ] at the tick's start, middle and end, (3, N, 3n), with μ after the limits.
        weights: H, (N, 3n, 3n), with the penalty on speeds that are too high.
        slopes: Half of the running cost's gradient along `path`.
        cost: The tick's cost, (N,).
    """

    target: Target
    decision: Decision
    path: Array
    weights: Array
    slopes: Array
    cost: Array


def simulate(actor: Actor, reference: Reference, starts: Starts, steps: int) -> Iterator[Step]:
    """Hold μ over each of the design's ticks, within the torque limits."""
    design, schedule, error = actor.design, actor.schedule, starts.error
    arm, n, most = design.arm, design.arm.dof, design.bounds.torque
    edge = np.einsum("kii,i->", schedule.value, actor.box**2) / len(schedule.value)
    allowed = SPEED_SHARE * design.bounds.velocity
    penalty = SPEED_PENALTY * edge / design.bounds.velocity**2
    for index in range(steps):
        centres = starts.time + (index + 0.5) * design.tick
        target = targets(arm, reference, centres)
        q, v = target.position + error[:, :n], target.velocity + error[:, n:]
        decision = actor.decide(
            actor.gains(centres),
            actor.gate(actor.distance(error)),
            error,
            batch.torques(arm, q, v, target.acceleration) - target.torque,
            batch.mass_matrices(arm, q),
            actor.far and (schedule.knots.rows(actor.far.modes, centres), q, target.torque),
        )
        feedback = (target.torque + decision.feedback).clip(-most, most) - target.torque
        end, stages = _advance(actor, target, error, feedback)
        points = np.concatenate([[*stages, end], np.tile(feedback, (5, 1, 1))], axis=2)
        weights = schedule.knots.rows(schedule.cost, centres)
        slopes, speeds = apply(weights, points), target.velocity + points[..., n : 2 * n]
        excess = speeds - speeds.clip(-allowed, allowed)
        rates = np.einsum("sni,sni->sn", points, slopes) + excess**2 @ penalty
        slopes[..., n : 2 * n] += penalty * excess
        np.einsum("nii->ni", weights)[:, n : 2 * n] += penalty * (excess != 0).mean(axis=0)
        path, slopes = (np.array([x[0], (x[1] + x[2]) / 2, x[4]]) for x in (points, slopes))
        cost = design.tick * np.dot(RK4[1], rates[:4])
        yield Step(target, decision, path, weights, slopes, cost)
        error = end


def _advance(actor: Actor, target: Target, error: Array, feedback: Array) -> tuple[Array, Array]:
    """The error after a tick, and at its stages. The reference is frozen, so e = 0 stays at 0."""
    arm, n = actor.design.arm, actor.design.arm.dof

    def rate(_: float, e: Array) -> Array:
        q, v = target.position + e[:, :n], target.velocity + e[:, n:]
        a = batch.accelerations(arm, q, v, target.torque + feedback)
        return np.hstack([e[:, n:], a - target.acceleration])

    end, stages = runge_kutta(rate, error, actor.design.tick)
    return end.clip(-RUNAWAY, RUNAWAY), np.clip(stages, -RUNAWAY, RUNAWAY)


def value(actor: Actor, time: Array, error: Array) -> Array:
    """The critic's quadratic part eᵀPe."""
    matrices = actor.schedule.knots.rows(actor.schedule.value, time)
    result: Array = np.einsum("ni,ni->n", error, apply(matrices, error))
    return result


def improvements(actor: Actor, steps: list[Step], end: Array) -> Iterator[tuple[Array, Array]]:
    """For each step, last first: the μ that is greedy for λ, and the cost that it would save.

    The sweep starts from λ = 2Pe at the times `end`. It carries ∇²V along with λ, so that each
    torque allows for the improvement of all later ones: a Gauss-Newton step towards the optimum.
    """
    arm, tick, most = actor.design.arm, actor.design.tick, actor.design.bounds.torque
    states = 2 * arm.dof
    curvature = actor.schedule.knots.rows(actor.schedule.value, end)
    costate = apply(curvature, steps[-1].path[2, :, :states])  # both are halved throughout
    for target, _, path, weights, slopes, _ in reversed(steps):
        e_q, e_v, feedback = np.split(path[1], 3, axis=1)
        torque = target.torque + feedback
        jacobian = batch.linearise(arm, target.position + e_q, target.velocity + e_v, torque)[1]
        half, whole = flows(jacobian, tick)
        transition, hessian = discretise(half, whole, weights, tick)
        first, middle, last = tick / 6 * slopes
        gradient = first + 4 * apply(transposed(half), middle) + apply(transposed(whole), last)
        gradient += apply(transposed(transition), costate)

        # A torque that presses on its limit stays there, and the others make up for it.
        pull = gradient[:, states:]
        pinned = (np.abs(torque) >= most * (1 - 1e-9)) & (pull * torque < 0)
        np.einsum("nii->ni", hessian)[:, states:] *= 1 + 1e9 * pinned
        curvature, gain, total = backward_step(transition, hessian, curvature)
        curvature = (curvature + transposed(curvature)) / 2
        change = -np.linalg.solve(total[:, states:, states:], pull[..., None])[..., 0]
        yield feedback + change, -np.einsum("ni,ni->n", change, pull)
        costate = gradient[:, :states] - apply(transposed(gain), pull)
