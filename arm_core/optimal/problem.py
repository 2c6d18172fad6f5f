"""Planning as a nonlinear program over rows z_k = [q_k, v_k, u_k], for k = 0 … N.

    minimise Σ wᵀφ(z_k)  subject to  x_0 = start,  x_{k+1} = f(z_k),  lower ≤ z_k ≤ upper.

The last row stands for the final state, and its torque costs nothing. A motion that ends at rest
also has f(z_N) = x_N: the arm stands still there, under a torque within the limits.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arm_core.arrays import Array
from arm_core.model.features import Points
from arm_core.model.limits import Bounds
from arm_core.model.task import Task
from arm_core.optimal.steps import Horizon, Steps

CURVATURE_STEP = 0.06  # seconds between samples of the dynamics' second derivatives
# Steps × joints²: how many are worked on at a time, and up to how many their stages are kept.
BLOCK, SMALL = 12_000, 50_000


class Problem:
    """`count` steps of `step` seconds from the state `start` = [q, v], at time 0.

    The finite bounds are a flat list: `sides[i] · (z.flat[bounded[i]] − edges[i]) ≥ 0`.
    """

    def __init__(
        self, task: Task, start: Array, step: float, count: int, bounds: Bounds, rest: bool = False
    ) -> None:
        self.task, self.start, self.step, self.bounds, self.rest = task, start, step, bounds, rest
        self.time: Array = step * np.arange(count + 1.0)
        n = task.arm.dof
        self.small = count * n**2 <= SMALL
        length = math.ceil((count + 1) / math.ceil((count + 1) * n**2 / BLOCK))
        parts = (slice(first, first + length) for first in range(0, count + 1, length))
        self.blocks = [(r, Horizon(task, task.reference, self.time[r], step)) for r in parts]
        self.cost_unit = float(self.blocks[0][1].quadrature.sum()) / step
        # Every integrator's cost is put on the scale of an integral, so that multipliers compare.
        self.weights: Array = task.cost.weights / self.cost_unit
        self.final = _final_components(task)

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

    def linearise(self, horizon: Horizon, z: Array) -> Steps:
        """A block's steps and their derivatives, at its rows z."""
        steps = horizon.linearise(z)
        self.paid(horizon, steps.residuals)
        return steps

    def paid(self, horizon: Horizon, residuals: Array) -> Array:
        """A block's residuals, in which those that the last row does not pay for are erased."""
        if horizon.time[-1] == self.time[-1]:
            residuals[:, -1] *= self.final
        return residuals

    def slack_changes(self, rows: Array) -> Array:
        """How much farther inside each bound a step by `rows` leads."""
        changes: Array = self.sides * rows.ravel()[self.bounded]
        return changes

    def scatter(self, per_bound: Array) -> Array:
        """Add up a value for each bound at the entry of z that it bounds."""
        shape = self.box.shape[1:]
        return np.bincount(self.bounded, per_bound, self.box[0].size).reshape(shape).astype(float)


class Model(NamedTuple):
    """A problem's derivatives at some rows.

    Attributes:
        jacobian: (N + 1, 2n, 3n), of each defect but the first, by the row before it.
        gradient: (N + 1, 3n), of the cost.
        hessian: (N + 1, 3n, 3n), the cost's, by Gauss-Newton.
        blocks: The steps that they came from, if those take little memory.
    """

    jacobian: Array
    gradient: Array
    hessian: Array
    blocks: list[Steps]


class Evaluation:
    """A problem at the rows z. Derivatives cost several times more, and wait until they are used.

    Args:
        linearise: Take them at once, which is cheaper if they will be used.

    Attributes:
        cost: Σ wᵀφ.
        defects: (N + 2, 2n), what each state should be minus what it is; then f(z_N) − x_N.
        scale: What tolerances are relative to: the cost, but no less than that of tiny errors.
    """

    def __init__(self, problem: Problem, z: Array, linearise: bool = False) -> None:
        self.problem, self.z, self.cost = problem, z, 0.0
        self._blocks: list[Steps] = []
        following = [problem.start]
        for rows, horizon in problem.blocks:
            if linearise and problem.small:
                self._blocks.append(steps := problem.linearise(horizon, z[rows]))
                ends, residuals = steps.following, steps.residuals
            else:
                ends, stages = horizon.advance(z[rows])
                residuals = problem.paid(horizon, horizon.residuals(stages))
            following.append(ends)
            squares = horizon.quadrature @ np.einsum("snc,snc->sc", residuals, residuals)
            self.cost += float(squares @ horizon.membership @ problem.weights)
        self.scale = self.cost + 1e-12 * float(problem.weights.sum() * problem.time[-1])
        states = z[:, : len(problem.start)]
        self.defects: Array = np.vstack(following)
        self.defects[:-1] -= states
        self.defects[-1] = (self.defects[-1] - states[-1]) * problem.rest

    @cached_property
    def model(self) -> Model:
        """The derivatives."""
        problem, (count, width) = self.problem, self.z.shape
        states, weights = len(problem.start), problem.weights
        jacobian, hessian = np.empty((count, states, width)), np.empty((count, width, width))
        model = Model(jacobian, np.empty_like(self.z), hessian, [])
        kept, self._blocks = self._blocks, []
        for rows, steps in self._steps(kept):
            if rows.stop >= count:
                steps.residual_jacobians[:, -1] *= problem.final[:, None]
            jacobian[rows], hessian[rows] = steps.jacobian, steps.hessian(weights)
            model.gradient[rows] = steps.gradients @ weights
            model.blocks.extend([steps] * problem.small)
        jacobian[-1] = (jacobian[-1] - np.eye(states, width)) * problem.rest
        diagonal = np.einsum("kii->ki", hessian)
        # What the cost leaves free stays where it is.
        diagonal += 1e-12 * weights.max() * problem.step
        diagonal[-1, states:] += not problem.rest
        return model

    def curvature(self, costates: Array) -> Array:
        """What the model's Hessian lacks of the Lagrangian's, given the defects' multipliers."""
        problem, task = self.problem, self.problem.task
        stride = max(int(CURVATURE_STEP / problem.step), 1)
        # The last multiplier is no costate, and must not be interpolated with them.
        at_ends = np.vstack([costates[1:-1], costates[-2]])
        # Single precision halves its memory, and it only steers the steps.
        curvature: Any = np.empty(self.model.hessian.shape, np.float32)
        for rows, steps in self._steps(self.model.blocks):
            curvature[rows] = steps.curvature(problem.weights, at_ends[rows], stride)
        curvature[-1] = 0
        straining = np.abs(self.z[-1, len(problem.start) :]) > 0.99 * problem.bounds.torque
        if problem.final.any() or straining.any():
            last = Horizon(task, task.reference, problem.time[-1:], problem.step)
            end = problem.linearise(last, self.z[-1:])
            curvature[-1:] = end.curvature(problem.weights, costates[-1:])
        return np.asarray(curvature)

    def _steps(self, kept: list[Steps]) -> Iterator[tuple[slice, Steps]]:
        for index, (rows, horizon) in enumerate(self.problem.blocks):
            yield rows, kept[index] if kept else self.problem.linearise(horizon, self.z[rows])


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
