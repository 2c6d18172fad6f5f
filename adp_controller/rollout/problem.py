"""The problem that the law solves: a sampled arm, its limits, and a cost [e, μ]ᵀ·H·[e, μ]."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from adp_controller.law import Target
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.cost import Cost
from arm_core.model.features import Points
from arm_core.model.limits import Bounds

# The speeds, in rad/s, of a direction whose position, or whose torque, the cost leaves free.
FREE_POSITION_BANDWIDTH = 2.0
FREE_TORQUE_BANDWIDTH = 30.0

Result = TypeVar("Result")
# A long computation in slices of a few tenths of a millisecond, which fit between two ticks.
# Slices are counted and not timed, so a simulation is repeatable.
Job = Generator[None, None, Result]


def finish(job: Job[Result]) -> Result:
    """Run every slice."""
    try:
        while True:
            next(job)
    except StopIteration as stop:
        result: Result = stop.value
        return result


@dataclass(frozen=True, eq=False)
class Design:
    """An arm whose torque is held for a tick, and a cost that is integrated over the tick.

    Attributes:
        tick: h, in seconds.
        bounds: The limits of position, speed and torque that the arm keeps to.
        bandwidth: The fastest that feedback may be, in rad/s.
        lag: τ, in seconds. At no pose is the velocity feedback faster than 1/τ.
    """

    arm: Arm
    cost: Cost
    tick: float
    bounds: Bounds
    bandwidth: float
    lag: float

    @classmethod
    def for_delay(
        cls, arm: Arm, cost: Cost, tick: float, bounds: Bounds, max_delay: int
    ) -> "Design":
        """The design that stays stable when torques act up to `max_delay` ticks late.

        A velocity loop with a dead time T is stable below π/(2T) rad/s. The bandwidth is half that.
        """
        if not max_delay:
            return cls(arm, cost, tick, bounds, math.inf, tick / 2)
        bandwidth = math.pi / (4 * (max_delay + 0.5) * tick)
        return cls(arm, cost, tick, bounds, bandwidth, 0.6 / bandwidth)

    def working_range(self, top_speed: Array) -> Array:
        """The errors [e_q, e_v], (2n,), that the actor is made for.

        Args:
            top_speed: (n,) the reference's, so that they include a start from rest.
        """
        arm = self.arm
        travel = np.where(arm.prismatic, 0.5, 1.3 if arm.dof <= 2 else 0.8)
        travel = np.minimum(travel, arm.upper_limit - arm.lower_limit)
        speed = np.maximum(top_speed, np.minimum(1.0, 2 * arm.velocity_limit))
        return np.concatenate([travel, speed])


def curvature(design: Design, target: Target, times: Array) -> Array:
    """The Gauss-Newton curvature Σ weight·JᵀJ, (N, 3n, 3n), scaled to a largest weight of 1."""
    q, v, a, u = target
    points = Points(q, v, u, q, v, a, u, times)
    size = 3 * design.arm.dof
    total = np.zeros((len(q), size, size))
    for term in design.cost.with_weights(design.cost.weights / design.cost.weights.max()).terms:
        jacobian = term.feature.jacobian(points)
        total += (jacobian.swapaxes(-1, -2) * np.asarray(term.weight)) @ jacobian
    return total


def quadratic_cost(design: Design, target: Target, times: Array, mass: Array) -> Job[Array]:
    """The curvature, made positive definite and no faster than the design's bandwidth.

    A cost that weighs every position and torque, and asks for no more speed, stays as it is.
    """
    n = design.arm.dof
    q, v, u = (slice(i * n, (i + 1) * n) for i in range(3))
    total = curvature(design, target, times)
    yield
    tiny = 1e-14 * np.trace(total, axis1=1, axis2=2).clip(1e-6)[:, None, None] * np.eye(n)
    position, velocity, torque = total[:, q, q], total[:, v, v], total[:, u, u]

    # Of the position's weight, only the part that no torque can cancel pulls the arm back.
    uncancelled = position - total[:, q, u] @ np.linalg.solve(torque + tiny, total[:, u, q])
    square = FREE_POSITION_BANDWIDTH**2
    matched = square * velocity + square**2 * mass @ torque @ mass
    position += _shortfall(uncancelled, matched + 1e8 * tiny, 1e-6)
    yield
    for bandwidth, threshold in ((FREE_TORQUE_BANDWIDTH, 1e-8), (design.bandwidth, 1.0)):
        if np.isfinite(bandwidth):
            inverse = np.linalg.inv(bandwidth * mass + np.diag(design.arm.damping))
            matched = inverse @ (velocity + 4 * position / bandwidth**2) @ inverse
            torque += _shortfall(torque, matched + tiny, threshold)
            yield
    return total


def _shortfall(matrix: Array, goal: Array, threshold: float) -> Array:
    """What raises `matrix` to `goal` in the directions where it is below threshold·goal."""
    factor = np.linalg.cholesky(goal)
    whiten = np.linalg.inv(factor)
    ratios, directions = np.linalg.eigh(whiten @ matrix @ whiten.swapaxes(1, 2))
    directions = factor @ directions
    missing = np.where(ratios < threshold, 1 - ratios, 0.0)
    result: Array = (directions * missing[:, None]) @ directions.swapaxes(1, 2)
    return result
