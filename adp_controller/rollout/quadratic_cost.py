"""Any task's cost as a quadratic form [e, μ]ᵀ·H·[e, μ] along the reference."""

import numpy as np

from adp_controller.law import Target
from adp_controller.rollout.design import Design
from adp_controller.rollout.jobs import Job
from arm_core.arrays import Array
from arm_core.model.features import Points

# The speeds, in rad/s, of a direction whose position, or whose torque, the cost leaves free.
FREE_POSITION_BANDWIDTH = 2.0
FREE_TORQUE_BANDWIDTH = 30.0


def curvature(design: Design, target: Target) -> Array:
    """The Gauss-Newton curvature Σ weight·JᵀJ, (N, 3n, 3n), scaled to a largest weight of 1."""
    q, v, a, u = target
    points = Points(q, v, u, q, v, a, u)
    size = 3 * design.arm.dof
    total = np.zeros((len(q), size, size))
    for term in design.cost.with_weights(design.cost.weights / design.cost.weights.max()).terms:
        jacobian = term.feature.jacobian(points)
        total += (jacobian.swapaxes(-1, -2) * np.asarray(term.weight)) @ jacobian
    return total


def quadratic_cost(design: Design, target: Target, mass: Array) -> Job[Array]:
    """The curvature, made positive definite and no faster than the design's bandwidth.

    A cost that weighs every position and torque, and asks for no more speed, stays as it is.
    """
    n = design.arm.dof
    q, v, u = (slice(i * n, (i + 1) * n) for i in range(3))
    total = curvature(design, target)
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
            mobility = np.linalg.inv(bandwidth * mass + np.diag(design.arm.damping))
            matched = mobility @ (velocity + 4 * position / bandwidth**2) @ mobility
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
