"""One segment's fitted optimum: the extremal of given weights that lies nearest to the data."""

from dataclasses import replace

import numpy as np

from arm_core.arrays import Array
from arm_core.model.task import Task
from arm_core.optimal.riccati import Extremals, extremals
from arm_core.optimal.steps import Steps, knots
from ioc_agents.constraint import GoalGuess
from ioc_agents.estimator.model import model_of
from ioc_agents.estimator.regression import Channels, Regression, regress
from ioc_agents.estimator.sensors import sense
from ioc_agents.estimator.summary import cost_size
from ioc_agents.estimator.surprises import Surprises
from ioc_agents.segments import Segment

_MOST_STEPS = 4
_SMALL_STEP = 0.1  # of a signal's size
_GOAL_SHIFT = 1e-5
_VAGUE_ENDS = 30.0
_KNOT_SPACING = 0.085  # seconds; second derivatives shape the steps, not the extremal they end on
_FINEST = 1e-5  # of a signal's size: the derivatives by the model's unknowns are no better
_LONGEST_STRIDE = 0.5  # rad or m in one Newton step


def knot_stride(segment: Segment) -> int:
    """How many steps apart the second derivatives are computed."""
    return min(int(_KNOT_SPACING / segment.step), segment.length // 25)


class FittedExtremal:
    """Newton's method on the optimality conditions, with the 4n boundary values fitted to the data.

    Args:
        energy: (r,), each feature's sum over the segment. Weights are scaled to a total cost of 1.
        size: (3n,), how much each channel's kind of signal varies.
        guess: Where to start, if the goal is to be learned.
        bound: (k, model's unknowns), equations that hold those near zero.

    Attributes:
        rows: (L + 1, 3n), the present [q, v, u].
    """

    def __init__(
        self,
        task: Task,
        segment: Segment,
        energy: Array,
        size: Array,
        guess: GoalGuess | None,
        bound: Array,
    ) -> None:
        self.task, self.segment, self.size = task, segment, size
        self.energy = energy + 1e-12 * energy.max() + 1e-100
        self.own_goal = segment.reference is None and task.goal_per_motion
        self.model = None if segment.disturbed else model_of(task)
        self._bound, self._costs = bound, cost_size(task)
        self._surprises = Surprises(task, segment) if segment.disturbed else None
        least = 1e-13 * (1 + np.abs(segment.completed).max(axis=0) + size)
        present = np.isfinite(segment.measured)
        if self.model:
            least = np.maximum(least, _FINEST * size)
            present[0, task.arm.dof :] &= segment.length == 1  # it only starts the sensors' filters
        self.channels = Channels(present.T, size, segment.noise, least, len(energy))
        # Positions say little of the first and last torques, which must not run away for that.
        unseen = np.isnan(segment.measured)
        unseen[1:-2] = unseen[-1, 2 * task.arm.dof :] = False
        self._unseen = np.nonzero(unseen)
        self._guess = guess
        self.restart()

    def restart(self) -> None:
        """Forget every earlier fit."""
        self.rows = self.segment.completed.copy()
        self.costates: Array | None = None
        self.goal = self.segment.last_position
        self.pinned = self.segment.at_limit
        self.noise = self.channels.guess
        self.correlations, self.doubt = 0 * self.noise, 0.0
        self._trend: tuple[Array, Array, Array] | None = None

    def fit(self, point: Array) -> Regression:
        """Move to the best extremal at `point`. The factor is in that point's units.

        Raises:
            FloatingPointError: If it runs away, as it may on data that is far from optimal.
        """
        count, size = len(self.energy), len(point)
        point = point if self.model else point[: self._costs]
        units = np.ones(len(point))
        units[:count] = point[:count] @ self.energy
        point = point / units
        self._predict(point)
        task = self.model.task_at(self.task, point[self._costs :]) if self.model else self.task
        self.horizon = self.segment.horizon(task, self.goal)
        for _ in range(_MOST_STEPS):
            informed = self.costates is not None
            regression, change = self._newton_step(point)
            if not np.abs((self.rows - self.segment.completed) / self.size).max() < 1e3:
                raise FloatingPointError("the fit ran away from the data")
            # The next pass makes good what a step leaves, unless its second order drowns the noise.
            # After a tiny one there may be no next pass.
            linear = change < _SMALL_STEP and change**2 < np.max(self.noise / self.channels.size)
            if linear and (informed or change > _FINEST):
                break
        factor, kept = np.zeros((size + 1, size + 1)), [*range(len(point)), size]
        factor[np.ix_(kept, kept)] = regression.factor / np.append(units, 1)
        return replace(regression, factor=factor)

    def _predict(self, point: Array) -> None:
        """Follow the change in the point to first order."""
        if self._trend is not None:
            earlier, rows, goal = self._trend
            self.rows += (rows @ (point - earlier).astype(rows.dtype)).reshape(self.rows.shape)
            if self.own_goal:
                self.goal = self.goal + goal @ (point - earlier)
        elif self.own_goal and self._guess:
            self.goal = self._guess.goal(point[: len(self.energy)])
        if self._costs > len(self.energy):
            self.goal = point[len(self.energy) : self._costs]

    def _newton_step(self, point: Array) -> tuple[Regression, float]:
        segment, n, count = self.segment, self.task.arm.dof, len(self.energy)
        weights, torque = point[:count], self.rows[:-1, 2 * n :]
        self._pin_torques(torque)
        if self.own_goal:
            self.horizon = segment.horizon(self.horizon.task, self.goal)
        steps = self.horizon.linearise(self.rows[:-1])
        hessian = steps.hessian(weights + 1e-12 / self.energy)
        gradient, costates = steps.gradients @ weights, self.costates
        if costates is None and self._trend is None:
            # Stationarity gives the costate of v, which is all that the curvature needs.
            control = steps.jacobian[:, n:, 2 * n :].swapaxes(1, 2)
            costates = np.zeros((segment.length, 2 * n))
            costates[:, n:] = -np.linalg.solve(control, gradient[:, 2 * n :, None])[..., 0]
        if costates is not None:
            hessian += steps.curvature(weights, costates, knot_stride(segment))
        family = self._family(point, steps, hessian, gradient)
        local = (5 if self.own_goal else 4) * n
        regression = regress(self.channels, *self._equations(point, family), local, self.noise)

        response = np.vstack([regression.response, np.eye(len(point) + 1)])
        if self.model:  # the sensors' unknowns move no extremal
            response = np.delete(response, np.s_[family.rows.shape[2] - 1 : -1], axis=0)
        change = family.rows @ response[:, -1]
        reach = np.abs(change[:, :n]).max() / _LONGEST_STRIDE
        self.rows += change / max(reach, 1)
        self.noise, costates = regression.noise, family.costates(response[:, -1])
        self.costates = costates if reach < 1 else None
        if self.own_goal:
            self.goal = self.goal + response[4 * n : local, -1]
        columns = family.rows.reshape(-1, len(response))
        trend = (columns[:, :local] @ response[:local, :-1]).astype(np.float32)
        trend[:, : len(response) - local - 1] += columns[:, local:-1]
        self._trend = (point, trend, response[4 * n : local, :-1])

        push = gradient + (hessian @ change[:-1, :, None])[..., 0]
        push += (costates[:, None] @ steps.jacobian)[:, 0]
        self.pinned = self.pinned & (push[:, 2 * n :] * (torque - self._middle()) < 0)
        return regression, float(np.sqrt(np.mean((change / self.size) ** 2)))

    def _family(self, point: Array, steps: Steps, hessian: Array, gradient: Array) -> Extremals:
        """All extremals near the rows: by the local unknowns, the point's entries, and the step."""
        segment, n, count = self.segment, self.task.arm.dof, len(self.energy)
        weights = point[:count]
        by_goal = self._goal_gradients(steps, weights, self.own_goal or self._costs > count)
        by_weight, defects = steps.gradients, (steps.following - self.rows[1:, : 2 * n])[..., None]
        if self._surprises:
            by_weight = by_weight + self._surprises.gradients(steps, weights)
            defects = defects + self._surprises.states[..., None]
            gradient = by_weight @ weights
        columns = [by_goal, by_weight] if self.own_goal else [by_weight, by_goal]
        costates = np.zeros((segment.length, 2 * n)) if self.costates is None else self.costates
        if self.model:
            pressing = (costates[:, None] @ steps.jacobian[..., 2 * n :])[:, 0]
            pressing[~self.pinned] = np.nan
            few = knots(segment.length, knot_stride(segment))
            unknowns = point[self._costs :]
            moved, pulled = self.model.columns(unknowns, steps, weights, hessian, pressing, few)
            defects, columns = np.concatenate([moved, defects], axis=2), [*columns, pulled]
            del moved, pulled
        jacobian, gradients = steps.jacobian, np.dstack([*columns, gradient])
        del columns  # the sweep can use their memory
        if self.pinned.any():
            free = np.hstack([np.ones((segment.length, 2 * n)), ~self.pinned])[:, None]
            jacobian, gradients = jacobian * free, gradients * free.swapaxes(1, 2)
            hessian = hessian * free * free.swapaxes(1, 2) + np.eye(3 * n) * (1 - free)
        return extremals(jacobian, hessian, defects, gradients, costates[-1])

    def _equations(self, point: Array, family: Extremals) -> tuple[Array, Array]:
        """The family's misses, by measured channel, and the further equations on its unknowns."""
        segment, channels, unknowns = self.segment, self.channels, point[self._costs :]
        sensors = self.model.size - self.model.dynamic if self.model else 0
        seen = family.rows
        if sensors:
            seen = np.empty((*self.rows.T.shape, family.rows.shape[2] + sensors)).swapaxes(0, 1)
            seen[..., : -1 - sensors], seen[..., -1 - sensors :] = family.rows[..., :-1], 0.0
            seen[..., -1] = family.rows[..., -1] + self.rows
        prior = seen[self._unseen]
        prior[:, -1] = (family.rows[..., -1] + self.rows - segment.completed)[self._unseen]
        prior /= _VAGUE_ENDS * self.size[self._unseen[1], None]
        if self.model:
            sense(self.model, unknowns, segment, seen)
            if self.costates is not None:
                left = seen[..., -1] - family.rows[..., -1] - segment.measured
                self.correlations, self.doubt = channels.correlations(left)
            bound = np.zeros((len(self._bound), seen.shape[2]))
            bound[:, -1 - len(unknowns) : -1], bound[:, -1] = self._bound, self._bound @ unknowns
            prior = np.vstack([prior, bound])
        misses = seen.swapaxes(0, 1)
        if not (sensors and channels.measured.all()):
            misses = misses[channels.measured]
        offset = -segment.measured if self.model else self.rows - segment.measured
        misses[..., -1] += np.nan_to_num(offset).T[channels.measured]
        channels.whiten(misses, self.correlations)
        return misses, prior

    def _middle(self) -> Array:
        """A torque between each joint's limits."""
        return np.clip(self.segment.limits, -1e9, 1e9).mean(axis=0)

    def _pin_torques(self, torque: Array) -> None:
        """Hold torques that press against a limit on it. Their stationarity does not hold."""
        segment, (low, high) = self.segment, self.segment.limits
        self.pinned = self.pinned | (torque < low) | (torque > high) | segment.saturated
        held = np.where(torque > self._middle(), high, low)
        held = np.where(segment.saturated, segment.completed[:-1, -len(low) :], held)
        torque[self.pinned] = held[self.pinned]

    def _goal_gradients(self, steps: Steps, weights: Array, wanted: bool) -> Array:
        """How the cost's gradient changes with the goal, (L, 3n, n); no columns unless wanted."""
        n = self.task.arm.dof
        columns = np.zeros((self.segment.length, 3 * n, n * wanted))
        if self.segment.reference is None:
            for joint, shift in enumerate(_GOAL_SHIFT * np.eye(n)):
                moved = self.segment.horizon(steps.horizon.task, self.goal + shift).residuals(
                    steps.stages
                )
                slopes = (moved - steps.residuals) / _GOAL_SHIFT
                columns[:, :, joint] = steps.pull_back(slopes) @ weights
        return columns
