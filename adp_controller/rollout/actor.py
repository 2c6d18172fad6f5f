"""The actor: μ = D − g·L·δ + M·(M + C)⁻¹·((1 − g)·(f·far − S·δ) − g·K·δ), and the arm's limits.

δ is the state's deviation from the path: the reference, or a planned return to it. The drift D is
the torque that leaves δ unaccelerated, and L·δ is its linear part. The gate g falls from 1 to 0 as
the error grows, and so leads from the optimal gain K to a spring and damper S. Those are symmetric
and positive definite, so they suit any inertia; K is neither, and throws an arm about where its
inertia differs much from that on the reference. Only K·δ is linear in the error, so the gain at
small errors is exactly the optimal one, whatever the trained far terms are.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from adp_controller.rollout.network import Network
from adp_controller.rollout.problem import Design
from adp_controller.rollout.schedule import Schedule, transposed
from arm_core.arrays import Array

NEAR = 0.2  # the root mean square error, as a share of the working range, at which g = 1/e
# The damper is not fitted to the tick as the optimal gain is, so it is softened by these seconds
# more. They are the same on training's coarse ticks, so that the far terms carry over.
SPARE_LAG = 0.006
# What the actor leaves unused of each speed limit, and of the working range at a position limit.
MARGIN = 1e-3
HARDEST_BRAKING = 50.0  # rad/s² or m/s²


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its own vector."""
    result: Array = (matrices @ vectors[..., None])[..., 0]
    return result


class FarTerms(NamedTuple):
    """What training adds to the spring.

    Attributes:
        modes: (knots, k) functions of time that tell the network where on the reference it is.
        top_speed: The `Actor.speed` at which f, the share that is used, has fallen to a half.
    """

    network: Network
    modes: Array
    top_speed: float


class Decision(NamedTuple):
    """What the actor did, for one state or for rows of them.

    Attributes:
        feedback: μ, before any limit.
        trained: (1 − g)·f·far.
        mass, damping: M and C.
        inputs: The network's.
    """

    feedback: Array
    trained: Array
    mass: Array
    damping: Array
    inputs: Array


@dataclass(frozen=True, eq=False)
class Actor:
    """Time-varying LQR near the reference, and a spring with any trained terms far from it.

    Attributes:
        box: The working range of the error, (2n,).
        spring: [0, S, C] side by side, (n, 5n).
        slowest, fastest: See `Schedule.rates`.
    """

    design: Design
    schedule: Schedule
    box: Array
    spring: Array
    slowest: float
    fastest: float
    far: FarTerms | None = None

    @classmethod
    def of(cls, design: Design, schedule: Schedule, box: Array) -> "Actor":
        """The untrained actor of a schedule."""
        return cls(design, schedule, box, _spring(schedule, design.lag), *schedule.rates())

    @cached_property
    def _metric(self) -> Array:
        return 1 / (len(self.box) * (NEAR * self.box) ** 2)

    def distance(self, error: Array) -> Any:
        """The mean square of an error, or of rows of them, in units of `NEAR`."""
        return (error * error).dot(self._metric)

    def gate(self, distance: Any) -> Any:
        """g."""
        return np.exp(-distance * distance)

    def speed(self, error: Array) -> Any:
        """The length of e_v, in units of the working range."""
        return np.linalg.norm((error / self.box)[..., self.design.arm.dof :], axis=-1)

    def far_share(self, error: Array) -> Any:
        """f, which leaves the spring alone to slow the arm at speeds that training never saw."""
        return 1 / (1 + (self.speed(error) / self.far.top_speed) ** 6) if self.far else 0.0

    def gains(self, times: Array) -> Array:
        """[L, K, C] side by side at each time, (N, n, 5n)."""
        schedule = self.schedule
        tables = (schedule.slope, schedule.gain, schedule.damping)
        return np.concatenate([schedule.knots.rows(table, times) for table in tables], axis=-1)

    def _gated(self, gains: Array, gate: Any) -> tuple[Array, Array, Array]:
        """g·L, g·K + (1 − g)·S, and the C that goes with them."""
        n, mixed = self.design.arm.dof, self.spring + gate[..., None, None] * (gains - self.spring)
        return mixed[..., : 2 * n], mixed[..., 2 * n : 4 * n], mixed[..., 4 * n :]

    def decide(
        self,
        gains: Array,
        gate: Any,
        deviation: Array,
        drift: Array,
        mass: Array,
        context: tuple[Array, Array, Array] | None = None,
    ) -> Decision:
        """The feedback for one state, or for rows of them.

        Args:
            context: For the far terms, which serve only where the path is the reference: the
                modes, the arm's position, and u_d.
        """
        slope, gain, damping = self._gated(gains, gate)
        command, trained, inputs = -apply(gain, deviation), drift, drift
        if self.far and context:
            n, (modes, q, feedforward) = self.design.arm.dof, context
            linear = apply(gains[..., : 2 * n], deviation)
            loads = feedforward + drift, drift, drift - linear, apply(mass, deviation[..., n:])
            inputs = np.concatenate((modes, np.sin(q), np.cos(q), deviation, command, *loads), -1)
            share = (1 - gate) * self.far_share(deviation)
            trained = share[..., None] * self.far.network.torque(inputs)
            command += trained
        softened = mass @ np.linalg.solve(mass + damping, command[..., None])
        feedback = drift - apply(slope, deviation) + softened[..., 0]
        return Decision(feedback, trained, mass, damping, inputs)

    def tangent(self, times: Array, errors: Array, jacobians: Array) -> Array:
        """−∂μ/∂δ, (N, n, 2n), on a path with these errors and these ∂ID/∂[q, v, a]."""
        n = self.design.arm.dof
        slope, gain, damping = self._gated(self.gains(times), self.gate(self.distance(errors)))
        mass = jacobians[..., 2 * n :]
        return mass @ np.linalg.solve(mass + damping, gain) + slope - jacobians[..., : 2 * n]

    def limits(self, reference: Array, margin: float = MARGIN) -> tuple[Array, Array]:
        """The lowest and highest [q, v], (N, 2n) each. The margin gives way to q_d, (N, n)."""
        bounds = self.design.bounds
        inset, inside = margin * self.box[: len(bounds.lower)], reference.copy()
        inside.clip(bounds.lower, bounds.upper, out=inside)
        speed = np.broadcast_to((1 - margin) * bounds.velocity, reference.shape)
        return (
            np.hstack([np.minimum(bounds.lower + inset, inside), -speed]),
            np.hstack([np.maximum(bounds.upper - inset, inside), speed]),
        )

    @property
    def reaction(self) -> float:
        """Seconds in which `restrain` closes a gap in speed. It allows for the delay."""
        return self.design.tick + 2 * self.design.lag

    def restrain(
        self, torque: Array, state: Array, limits: Array, bias: Array, mass: Array
    ) -> Array | None:
        """The torque that keeps the arm within its limits, or None if this one does.

        A joint may not speed up past its speed limit, nor past the speed from which half of its
        spare torque stops it at its position limit. Only such joints get an extra torque, as they
        would from a mechanical stop, so the others move as Gauss's principle says.

        Args:
            limits: (2, 2n) the lowest and highest state.
            bias: The torque that leaves the arm unaccelerated.
        """
        n, most, reaction = len(torque), self.design.bounds.torque, self.reaction
        torque = np.minimum(np.maximum(torque, -most), most)
        free = acceleration = dgesv(mass, torque - bias)[2]
        # For a few joints, plain floats are several times quicker than numpy.
        columns = (*state.reshape(2, n), *limits.reshape(4, n), most, bias, mass.diagonal())
        bounds = [_accelerations(reaction, *joint) for joint in np.array(columns).T.tolist()]
        if all(low <= a <= high for a, (low, high) in zip(free.tolist(), bounds, strict=True)):
            return None
        (lowest, highest), inverse = np.transpose(bounds), np.linalg.inv(mass)
        side, extra = np.zeros(n), np.zeros(n)
        for _ in range(2 * n):
            beyond = 1.0 * (acceleration > highest) - (acceleration < lowest)
            wanted = np.where(side, side * (side * extra < 0), beyond)
            if not (wanted != side).any():
                break
            side, extra = wanted, np.zeros(n)
            held = np.flatnonzero(side)
            miss = (np.where(side > 0, highest, lowest) - free)[held]
            extra[held] = np.linalg.solve(inverse[held[:, None], held], miss)
            acceleration = free + inverse.dot(extra)
        return torque + extra


def _accelerations(reaction: float, *joint: float) -> tuple[float, float]:
    """The least and the most that one joint may accelerate."""
    q, v, lower, _, upper, top_speed, most, bias, inertia = joint
    braking = min(max(most - abs(bias), 0.1 * most) / (2 * inertia), HARDEST_BRAKING)
    easing, ahead = 4 * reaction * braking, q + reaction * v

    def speed(gap: float) -> float:
        stoppable = math.sqrt(2 * braking * abs(gap) + easing * easing) - easing
        return min(stoppable, top_speed) if gap > 0 else -min(stoppable, top_speed / 4)

    return (-speed(ahead - lower) - v) / reaction, (speed(upper - ahead) - v) / reaction


def _spring(schedule: Schedule, lag: float) -> Array:
    """LQR's formulas for one mass, in matrices. Cancelling the drift counts as a cost of e."""
    n, some = schedule.inverse_mass.shape[-1], schedule.sample(16)
    cost, slope = schedule.cost[some], schedule.slope[some]
    effort = cost[:, 2 * n :, 2 * n :]
    state = (cost[:, : 2 * n, : 2 * n] + transposed(slope) @ effort @ slope).mean(axis=0)
    mass, price = np.linalg.inv(schedule.inverse_mass[some]).mean(axis=0), effort.mean(axis=0)
    ease = np.linalg.inv(price)
    stiffness = _geometric_mean(ease, state[:n, :n])
    inertial = _geometric_mean(mass, 2 * stiffness)
    damper = _geometric_mean(ease, state[n:, n:] + inertial @ price @ inertial)
    softening = (lag + SPARE_LAG) * damper
    return np.hstack([np.zeros((n, 2 * n)), stiffness, damper, softening])


def _geometric_mean(first: Array, second: Array) -> Array:
    """The symmetric, positive X with X·first⁻¹·X = second."""
    factor = np.linalg.cholesky(first)
    squares, axes = np.linalg.eigh(np.linalg.solve(factor, np.linalg.solve(factor, second).T))
    mean: Array = factor @ (axes * np.sqrt(squares.clip(0))) @ (factor @ axes).T
    return mean
