"""One segment's fitted optimum: the extremal of given weights that lies nearest to the data."""

import numpy as np

from arm_core.arrays import Array
from arm_core.model.task import Task
from arm_core.optimal.riccati import extremals
from arm_core.optimal.steps import Steps
from ioc_agents.constraint import GoalGuess
from ioc_agents.estimator.regression import Channels, Regression, regress
from ioc_agents.segments import Segment

_MOST_STEPS = 4
_GOAL_SHIFT = 1e-5
_VAGUE_ENDS = 30.0
_CURVATURE_SPACING = 0.045  # seconds; the Hessian shapes the steps, not the extremal they end on
_LONGEST_STRIDE = 0.5  # rad or m in one Newton step


class FittedExtremal:
    """Newton's method on the optimality conditions, with the 4n boundary values fitted to the data.

    Args:
        energy: (r,), each feature's sum over the segment. Weights are scaled to a total cost of 1.
        size: (3n,), how much each channel's kind of signal varies.
        guess: Where to start, if the goal is to be learned.

    Attributes:
        rows: (L + 1, 3n), the present [q, v, u].
    """

    def __init__(
        self, task: Task, segment: Segment, energy: Array, size: Array, guess: GoalGuess | None
    ) -> None:
        self.task, self.segment, self.size = task, segment, size
        self.energy = energy + 1e-12 * energy.max() + 1e-100
        self.own_goal = segment.reference is None and task.goal_per_motion
        least = 1e-13 * (1 + np.abs(segment.completed).max(axis=0) + size)
        self.channels = Channels(
            np.isfinite(segment.measured).T, size, segment.noise, least, len(energy)
        )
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
        self.horizon = self.segment.horizon(self.task, self.goal)
        self.pinned = self.segment.at_limit
        self.noise = self.channels.guess
        self._trend: tuple[Array, Array, Array] | None = None

    def fit(self, point: Array) -> Regression:
        """Move to the best extremal at `point`. The factor is in that point's units.

        Raises:
            FloatingPointError: If it runs away, as it may on data that is far from optimal.
        """
        count = len(self.energy)
        units = np.ones(len(point))
        units[:count] = point[:count] @ self.energy
        point = point / units
        self._predict(point)
        for _ in range(_MOST_STEPS):
            informed = self.costates is not None
            regression, change = self._newton_step(point)
            if not np.abs((self.rows - self.segment.completed) / self.size).max() < 1e3:
                raise FloatingPointError("the fit ran away from the data")
            # A change well within the noise, or a millionth of the motion, has no second order.
            within_noise = 0.3 * np.sqrt(regression.residuals.freedom.sum())
            if informed and change < max(within_noise, 1e-6 * min(self.channels.size / self.noise)):
                break
        regression.factor[:, :-1] /= units
        return regression

    def _predict(self, point: Array) -> None:
        """Follow the change in the point to first order."""
        if self._trend is not None:
            earlier, rows, goal = self._trend
            self.rows += rows @ (point - earlier).astype(rows.dtype)
            if self.own_goal:
                self.goal = self.goal + goal @ (point - earlier)
        elif self.own_goal and self._guess:
            self.goal = self._guess.goal(point)
        if len(point) > len(self.energy):
            self.goal = point[len(self.energy) :]

    def _newton_step(self, point: Array) -> tuple[Regression, float]:
        segment, n, count = self.segment, self.task.arm.dof, len(self.energy)
        weights, torque = point[:count], self.rows[:-1, 2 * n :]
        self._pin_torques(torque)
        if segment.reference is None:
            self.horizon = segment.horizon(self.task, self.goal)
        steps = self.horizon.linearise(self.rows[:-1])
        hessian = steps.hessian(weights + 1e-12 / self.energy)
        if self.costates is not None:
            stride = min(int(_CURVATURE_SPACING / segment.step), segment.length // 50)
            hessian += steps.curvature(weights, self.costates, stride)
        gradient = steps.gradients @ weights
        by_goal = self._goal_gradients(steps, weights, self.own_goal or len(point) > count)
        columns = (by_goal, steps.gradients) if self.own_goal else (steps.gradients, by_goal)
        gradients = np.concatenate([*columns, gradient[:, :, None]], axis=2)

        free = np.hstack([np.ones((segment.length, 2 * n)), ~self.pinned])
        family = extremals(
            steps.jacobian * free[:, None],
            hessian * free[:, None] * free[:, :, None] + np.eye(3 * n) * (1 - free[:, None]),
            steps.following - self.rows[1:, : 2 * n],
            gradients * free[:, :, None],
            np.zeros(2 * n) if self.costates is None else self.costates[-1],
        )
        local, measured = (5 if self.own_goal else 4) * n, self.channels.measured
        misses = family.rows.swapaxes(0, 1)[measured]
        misses[:, :, -1] += np.nan_to_num(self.rows - segment.measured).T[measured]
        prior = family.rows[self._unseen]
        prior[:, -1] += (self.rows - segment.completed)[self._unseen]
        prior /= _VAGUE_ENDS * self.size[self._unseen[1], None]
        regression = regress(self.channels, misses, prior, local, self.noise)

        response = np.vstack([regression.response, np.eye(len(point) + 1)])
        change = family.rows @ response[:, -1]
        reach = np.abs(change[:, :n]).max() / _LONGEST_STRIDE
        self.rows += change / max(reach, 1)
        self.noise, costates = regression.noise, family.costates(response[:, -1])
        self.costates = costates if reach < 1 else None
        if self.own_goal:
            self.goal = self.goal + response[4 * n : local, -1]
        trend = (family.rows @ response[:, :-1]).astype(np.float32)
        self._trend = (point, trend, response[4 * n : local, :-1])

        push = gradient + (hessian @ change[:-1, :, None])[..., 0]
        push += (costates[:, None] @ steps.jacobian)[:, 0]
        self.pinned = self.pinned & (push[:, 2 * n :] * (torque - self._middle()) < 0)
        return regression, float(np.linalg.norm(change[:, measured] / self.noise))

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
                moved = self.segment.horizon(self.task, self.goal + shift).residuals(steps.stages)
                slopes = (moved - steps.residuals) / _GOAL_SHIFT
                columns[:, :, joint] = steps.pull_back(slopes) @ weights
        return columns
