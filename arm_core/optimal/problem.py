"""Planning as a nonlinear program over rows z_k = [q_k, v_k, u_k], for k = 0 … N.

    minimise Σ wᵀφ(z_k)  subject to  x_0 = start,  x_{k+1} = f(z_k),  lower ≤ z_k ≤ upper.

The last row stands for the final state, and its torque costs nothing. A motion that ends at rest
also has f(z_N) = x_N: the arm stands still there, under a torque within the limits.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arm_core.arrays import Array
from arm_core.model.features import Points
from arm_core.model.limits import Bounds
from arm_core.model.task import Task
from arm_core.optimal.steps import Horizon, Steps

CURVATURE_STEP = 0.03  # seconds between samples of the dynamics' second derivatives


class Problem:
    """`count` steps of `step` seconds from the state `start` = [q, v], at time 0.

    The finite bounds are a flat list: `sides[i] · (z.flat[bounded[i]] − edges[i]) ≥ 0`.
    """

    def __init__(
        self, task: Task, start: Array, step: float, count: int, bounds: Bounds, rest: bool = False
    ) -> None:
        self.task, self.start, self.step, self.bounds, self.rest = task, start, step, bounds, rest
        self.time: Array = step * np.arange(count + 1.0)
        self.horizon = Horizon(task, task.reference, self.time, step)
        # Every integrator's cost is put on the scale of an integral, so that multipliers compare.
        self.weights: Array = task.cost.weights * (step / self.horizon.quadrature.sum())
        self.final = _final_components(task)

        n = task.arm.dof
        box = np.empty((2, count + 1, 3 * n))
        box[0] = np.concatenate([bounds.lower, -bounds.velocity, -bounds.torque])
        box[1] = np.concatenate([bounds.upper, bounds.velocity, bounds.torque])
        box[:, 0, : 2 * n] = free = [[-np.inf], [np.inf]]
        if not rest:
            box[:, -1, 2 * n :] = free
        self.box: Array = box
        side, self.bounded = np.nonzero(np.isfinite(box.reshape(2, -1)))
        self.sides: Array = 1.0 - 2.0 * side
        self.edges: Array = box.reshape(2, -1)[side, self.bounded]

    def evaluate(self, z: Array) -> "Evaluation":
        """Cost, dynamics and their derivatives at the rows z."""
        steps = self.horizon.linearise(z)
        steps.residuals[:, -1] *= self.final
        return Evaluation(self, z, steps)

    def slack_changes(self, rows: Array) -> Array:
        """How much farther inside each bound a step by `rows` leads."""
        changes: Array = self.sides * rows.ravel()[self.bounded]
        return changes

    def scatter(self, per_bound: Array) -> Array:
        """Add up a value for each bound at the entry of z that it bounds."""
        shape = self.box.shape[1:]
        return np.bincount(self.bounded, per_bound, self.box[0].size).reshape(shape).astype(float)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A problem at the rows z."""

    problem: Problem
    z: Array
    steps: Steps

    @cached_property
    def cost(self) -> float:
        """Σ wᵀφ."""
        return float(self.steps.features.sum(axis=0) @ self.problem.weights)

    @property
    def scale(self) -> float:
        """What tolerances are relative to: the cost, but no less than that of tiny errors."""
        return self.cost + 1e-12 * float(self.problem.weights.sum() * self.problem.time[-1])

    @cached_property
    def defects(self) -> Array:
        """(N + 2, 2n): what each state should be, minus what it is; then f(z_N) − x_N, for rest."""
        states = self.z[:, : len(self.problem.start)]
        defects = np.vstack([self.problem.start, self.steps.following])
        defects[:-1] -= states
        defects[-1] = (defects[-1] - states[-1]) * self.problem.rest
        return defects

    @cached_property
    def jacobian(self) -> Array:
        """(N + 1, 2n, 3n): each defect but the first, by the row before it."""
        jacobian = self.steps.jacobian.copy()
        jacobian[-1] = (jacobian[-1] - np.eye(*jacobian.shape[1:])) * self.problem.rest
        return jacobian

    @cached_property
    def gradient(self) -> Array:
        """∂cost/∂z."""
        return self.steps.gradients @ self.problem.weights

    def hessian(self) -> Array:
        """The cost's Gauss-Newton Hessian, (N + 1, 3n, 3n). It holds the last torque still."""
        n = self.problem.task.arm.dof
        self.steps.residual_jacobians[:, -1] *= self.problem.final[:, None]
        hessian = self.steps.hessian(self.problem.weights)
        hessian[-1, 2 * n :, 2 * n :] += np.eye(n) * (not self.problem.rest)
        # What the cost leaves free stays where it is.
        hessian += 1e-12 * self.problem.weights.max() * self.problem.step * np.eye(3 * n)
        return hessian

    def curvature(self, costates: Array) -> Array:
        """What `hessian` lacks of the Lagrangian's Hessian, given the defects' multipliers."""
        problem = self.problem
        stride = max(int(CURVATURE_STEP / problem.step), 1)
        # The last multiplier is no costate, and must not be interpolated with them.
        at_ends = np.vstack([costates[1:-1], costates[-2]])
        curvature = self.steps.curvature(problem.weights, at_ends, stride)
        last = Horizon(problem.task, problem.task.reference, problem.time[-1:], problem.step)
        end = last.linearise(self.z[-1:])
        end.residuals[:, -1] *= problem.final
        curvature[-1:] = end.curvature(problem.weights, costates[-1:])
        return curvature


@dataclass(frozen=True, eq=False)
class Iterate:
    """Rows z, with the multipliers of the dynamics (costates) and of the bounds (duals).

    Attributes:
        slacks: The distance to each bound, kept apart from z because it gets below z's rounding.
        error: The Newton decrement of the step that led here, as a share of the cost.
        shrinkage: That error over the one before.
    """

    at: Evaluation
    costates: Array
    slacks: Array
    duals: Array
    error: float = np.inf
    shrinkage: float = 1.0


def _final_components(task: Task) -> Array:
    """1 for each residual that the final state pays for: under Euler, those free of the torque."""
    n = task.arm.dof
    anywhere = Points(*np.sin(1.0 + np.arange(7 * n)).reshape(7, 1, n))
    slopes = np.vstack([t.feature.jacobian(anywhere).reshape(-1, 3 * n) for t in task.cost.terms])
    return np.where(slopes[:, 2 * n :].any(axis=1) | (task.integrator == "rk4"), 0.0, 1.0)
