"""All segments' factors as one least-squares problem in the point."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from arm_core.arrays import Array
from arm_core.least_squares import triangular_factor
from arm_core.model.coupling import weight_groups, weight_joints
from arm_core.model.task import Task
from ioc_agents.estimator.model import SOURCES, model_of
from ioc_agents.estimator.summary import (
    Kind,
    Summaries,
    cost_size,
    misfits,
    systematic_squares,
    unpack_factors,
)

ALLOWANCE = 2.0
_STRIDE = 5.0  # the factor by which a weight may change in one pass
_GOAL_STRIDE = 0.5
_FREE_PASSES = 3  # in which the noise levels fall, so that the steps rightly grow
_GROWTH = 1.5
_VAGUENESS = 10.0
_NEARLY_ALL = 0.01  # of the χ², that is left


class Stack:
    """The linear model around the rows' points, with weights scaled so that the total cost is 1.

    Args:
        summaries: At least one, and all of one kind.

    Attributes:
        groups, joints: For each weight, as `weight_groups` and `weight_joints` give them.
        neutral: A point at which every feature costs about the same.
        typical: For each weight, the value at which a like component would cost everything.
        points: Where each row was made.
        centre: Their median.
        costs: How many of its entries come before the model's. Constraints have no others.
    """

    def __init__(self, task: Task, summaries: Summaries) -> None:
        self.summaries = summaries
        self.fitted = summaries["kind"][0] == Kind.FITTED
        self.energy = summaries["energy"].sum(axis=0)
        self.groups = weight_groups(task.arm, task.cost)
        self.joints = weight_joints(task.arm, task.cost)
        self.count = count = len(self.energy)
        terms = np.split(self.energy, np.cumsum([len(term.names) for term in task.cost.terms])[:-1])
        floor = 1e-12 * self.energy.max() + 1e-100
        self.typical = np.concatenate([np.full(len(t), 1 / (t.mean() + floor)) for t in terms])
        self.model = model_of(task) if self.fitted else None
        self.costs = costs = cost_size(task)
        size = costs + (self.model.size if self.model else 0)
        goal = np.median(summaries["goal"], axis=0)[: costs - count]
        self.neutral = self.scaled(np.concatenate([self.typical, goal, np.zeros(size - costs)]))

        self.factors = unpack_factors(summaries)
        if self.fitted:
            self.points = self.scaled(summaries["point"])
            # A segment that misses less than most do was lucky, and earns no more trust for it.
            luck = np.median(misfits(summaries)) / (summaries["residual"] + 1e-300)
            self.trust = (1 + luck**4) ** -0.25
            self.factors *= self.trust[:, None, None]
            self.factors[:, :, :count] *= (summaries["point"][:, :count] @ self.energy)[
                :, None, None
            ]
            self.centre = self.scaled(np.median(self.points, axis=0))
            shifts = (self.centre - self.points)[:, :, None]
            self.factors[:, :, -1:] += self.factors[:, :, :-1] @ shifts
        else:
            self.factors = np.pad(self.factors[:, :costs, :costs], ((0, 0), (0, 1), (0, 1)))
            self.points, self.centre = np.empty((0, size)), self.neutral
            self.factors /= 1e-13 * np.linalg.norm(self.factors[:, :, :-1] * self.centre) + 1e-200
            self.factors[:, :, -1] = self.factors[:, :, :-1] @ self.centre

        # A vague prior at the centre bounds what the data leaves open, and moves no fixed point.
        self.units = np.concatenate(
            [self.centre[:count] + self.neutral[:count], np.ones(size - count)]
        )
        data = self.factors.reshape(-1, size + 1) * np.append(self.units, 1)
        # The total cost stays 1, and so does the share of each group that has a scale of its own.
        members = self.groups == np.unique(self.groups)[:, None]
        gauge = np.zeros((len(members), size + 1))
        gauge[:, :count] = members * self.energy * self.units[:count]
        gauge *= 1 + np.linalg.norm(data[:, :-1])
        prior = np.eye(size, size + 1) / _VAGUENESS
        if self.model:
            prior[costs:, costs:-1] = self.model.prior
            prior[costs:, -1] = self.model.prior @ self.centre[costs:]
        self._whole = triangular_factor(np.vstack([gauge, data, prior]))
        self.triangle = self._whole[:size]
        # The covariance of the point is root @ root.T.
        self.root = self.units[:, None] * dtrtri(self.triangle[:, :-1])[0]

    def scaled(self, points: Array) -> Array:
        """The same points with a total cost of 1."""
        weights = points[..., : self.count]
        total = (weights @ self.energy)[..., None] + 1e-300
        return np.concatenate([weights / total, points[..., self.count :]], axis=-1)

    def solve(self) -> Array:
        """The best point with no negative weight, within a stride of the centre if linearised."""
        count, costs, centre = self.count, self.costs, self.centre[: self.costs]
        low, high = centre - _GOAL_STRIDE, centre + _GOAL_STRIDE
        low[:count], high[:count] = 0.0, np.inf
        if self.fitted:
            slack = 1e-2 * self.neutral[:count]
            low[:count] = np.maximum(centre[:count] - slack, 0) / _STRIDE
            high[:count] = (centre[:count] + slack) * _STRIDE
        units, unknowns = self.units[:costs], self.centre[costs:]
        bounds = ((low - centre) / units, (high - centre) / units)
        # While the prior's model explains nearly all that is left, nothing speaks for another.
        # That is how exact data gives exact weights.
        at_prior = np.column_stack(
            [self._whole[:, :costs], self._whole[:, costs:] @ np.append(-unknowns, 1)]
        )
        change = _bounded_solve(triangular_factor(at_prior), *bounds)
        left = np.sum((at_prior @ np.append(change, 1)) ** 2)
        if not self.model or left < _NEARLY_ALL * np.sum(self._whole[:, -1] ** 2) + 1e-3:
            return self.scaled(np.append(np.clip(centre + change * units, low, high), 0 * unknowns))

        # The weights that end on a bound stay there, and the others follow the model's step.
        by_cost, by_model, offset = np.hsplit(self.triangle, [costs, -1])
        marginal = triangular_factor(np.hstack([by_model, by_cost, offset]))
        change = _bounded_solve(marginal[len(unknowns) :, len(unknowns) :], *bounds)
        held = np.isclose(change, bounds, rtol=1e-9, atol=1e-14).any(axis=0)
        offset = offset + by_cost[:, held] @ change[held, None]
        free = np.count_nonzero(~held)
        equations = triangular_factor(np.hstack([by_cost[:, ~held], by_model, offset]))
        step = self.model.step(equations[free:, free:], unknowns)
        given = self.triangle[:costs, costs:] @ np.append(step, 1.0)
        change = _bounded_solve(np.column_stack([by_cost[:costs], given]), *bounds)
        return self.scaled(np.append(np.clip(centre + change * units, low, high), unknowns + step))

    def restrained(self, point: Array) -> Array:
        """The point on the way to this one that is as far as the last step allows.

        Where the model's unknowns make the fit far from linear, whole steps would swing for ever.
        So one that turns back is at most half of the last, and no other is much longer than it.
        """
        points, earlier, passes = (self.summaries[key] for key in ("point", "earlier", "passes"))
        if passes.min() <= _FREE_PASSES or np.ptp([points, earlier], axis=1).any():
            return point
        last = (self.centre - self.scaled(earlier[0])) / self.units
        step = (point - self.centre) / self.units
        longest = np.linalg.norm(last) * (_GROWTH if step @ last > 0 else 0.5)
        if not 0 < longest < np.linalg.norm(step):
            return point
        return self.centre + (point - self.centre) * longest / np.linalg.norm(step)

    def model_shares(self, gradients: Array) -> dict[str, Array]:
        """The share of each function's variance that knowing the model would remove.

        It is given for all of the model as `model`, and for each of `SOURCES` alone.
        """
        if not self.model:
            return {}
        spread, entries = self.root.T @ gradients, np.arange(self.costs, len(self.centre))
        shares = {}
        for source, blocks in {"model": tuple(self.model.blocks), **SOURCES}.items():
            known = np.concatenate([entries[self.model.blocks[block]] for block in blocks])
            explained = np.linalg.qr(self.root[known].T)[0].T @ spread
            shares[source] = np.sum(explained**2, axis=0) / (np.sum(spread**2, axis=0) + 1e-300)
        return shares

    def half_widths(self, point: Array, gradients: Array) -> tuple[Array, Array]:
        """95% half-widths of functions of the point: from noise alone, and with misfit allowed for.

        A segment whose systematic residual has norm ρ may hide as much again in directions that
        the weights can absorb. That moves a function by at most ρ times its influence there, and
        such errors add up over segments instead of averaging out.

        Args:
            gradients: (size, functions).
        """
        spread = self.root.T @ gradients
        influence = np.linalg.norm(self.factors[:, :, :-1] @ (self.root @ spread), axis=1)
        deviation = np.linalg.norm(spread, axis=0)
        if self.fitted:
            # Weighing by an estimated variance adds twice its relative variance to the result's
            # (Kackar and Harville, 1984). That matters for the slow part of coloured noise.
            doubt = 8 * self.summaries["doubt"] @ influence**2
            noise = self._quantile() * np.sqrt(deviation**2 + doubt)
            systematic = self.trust * np.sqrt(systematic_squares(self.summaries))
        else:
            noise = 2 * deviation
            systematic = np.linalg.norm(self.factors[:, :, :-1] @ point, axis=1)
        return noise, np.hypot(noise, ALLOWANCE * systematic @ influence)

    def model_chance(self, point: Array) -> float:
        """The chance that an arm from the prior seems as far from its mean as this point's."""
        from scipy.special import chdtrc

        if not self.model:
            return 1.0
        distance = np.sum((self.model.prior @ point[self.costs :]) ** 2)
        return float(chdtrc(max(self.model.size - self._left_to_prior(), 1), distance))

    def _left_to_prior(self) -> float:
        """How many of the model's unknowns the prior decides, and not the data."""
        if not self.model:
            return 0.0
        return float(np.sum((self.model.prior @ self.root[self.costs :]) ** 2))

    def _quantile(self) -> float:
        """Student's t, widened because each segment's noise levels are themselves estimates."""
        from scipy.special import stdtrit

        total = self.summaries["freedom"].sum()
        fitted = len(self.centre) - 1.0 - self._left_to_prior()
        freedom = max(total - fitted, 0.3)
        others = max(int(np.count_nonzero(self.summaries["noise"])) - 1, 0)
        widening = (max(total, 1) + 4 * others) / freedom
        return float(stdtrit(freedom, 0.975) * np.sqrt(widening))


def _bounded_solve(triangle: Array, low: Array, high: Array) -> Array:
    """The x within the bounds that makes triangle @ [x, 1] least."""
    matrix, target = triangle[: len(low), :-1], -triangle[: len(low), -1]
    change = np.asarray(np.linalg.solve(matrix, target), float)
    if np.any(change < low) or np.any(change > high):
        from scipy.optimize import lsq_linear

        size = np.linalg.norm(target)
        change = (
            size * lsq_linear(matrix, target / size, (low / size, high / size), "bvls", 1e-14).x
        )
    return change
