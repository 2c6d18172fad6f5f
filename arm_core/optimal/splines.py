"""The cheapest spline between two poses, through via points, within limits and clear of obstacles.

The motion is q(t) = B(t / duration)·c, a clamped quintic B-spline. Its torque follows by inverse
dynamics. Three coefficients at each end fix position, velocity and acceleration there. A spline
lies in the convex hull of its coefficients, so bounds on those, and on their differences, hold its
position and speed at every instant. Torques and distances are constrained at samples.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import cholesky

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.features import Points
from arm_core.model.kinematics import tool_errors
from arm_core.model.limits import Bounds
from arm_core.model.primitive import DEGREE, basis, feature_matrices, knots
from arm_core.model.scene import Scene
from arm_core.model.task import Task
from arm_core.optimal import banded_qp
from arm_core.optimal.banded_qp import SUPPORT, Rows, windows

HELD = 3  # coefficients at each end
MARGIN = 0.004  # metres beyond the clearance, at the samples; also a share of speed and torque
IN_SIGHT = 0.05  # metres beyond that at which a pair starts to count
PENALTY = 1e3  # on a violation, where a bump of 1 rad in one joint costs about 1
FIRM = 100.0  # how much more the bounds on position weigh
EASING = 0.2  # the longest share of a motion over which it gets going, or stops
LONGEST_STEP = 0.4  # rad or m
TOOL_PRICE = 5.0  # on a broad bump's residuals, over the cost's own

Cost = Callable[[Array], Rows]
"""From coefficients (K, n) to residuals, whose squares add up to the cost."""


@lru_cache(maxsize=8)
def samples(size: int, density: int) -> tuple[Array, Array]:
    """The phases (N,) at the middles of `density` parts of each span, and the bases (3, N, K)."""
    count = density * (size - DEGREE)
    phase = (np.arange(count) + 0.5) / count
    return phase, np.array([basis(phase, order, size) for order in range(3)])


def fit(poses: Array, size: int) -> Array:
    """The coefficients (K, n) of the spline nearest to poses at `samples(size, 8)`."""
    rows = samples(size, 8)[1][0]
    return np.linalg.solve(rows.T @ rows, rows.T @ poses)


def eased(coefficients: Array, size: int) -> Array:
    """(size, n): the same path, retimed near each end at which it moves, to rest there."""
    phase = samples(size, 8)[0]
    speeds = np.linalg.norm(basis(phase, 1, len(coefficients)) @ coefficients, axis=1)
    start, end = EASING * np.clip(3 * speeds[[0, -1]] / (speeds.max() + 1e-12), 1e-3, 1)

    def lag(x: Array) -> Array:
        """Its slope is 1 at 0, and it is flat from 1 on."""
        return np.asarray(x * np.maximum(1 - x, 0) ** 3 * (1 + 3 * x))

    warped = phase - start * lag(phase / start) + end * lag((1 - phase) / end)
    return fit(basis(warped, 0, len(coefficients)) @ coefficients, size)


def deviation_cost(centre: Array, weights: Array, scales: Array) -> Cost:
    """A primitive's price for straying from the spline `centre`, given its weights and scales."""
    size = len(centre)
    precision = np.tensordot(weights, feature_matrices(size), 1)
    root = cholesky(precision + 1e-12 * precision.max() * np.eye(size))
    rows = Rows.of(root, scales**-0.5, centre)
    return lambda c: replace(rows, values=(root @ (c - centre) * scales**-0.5).ravel())


def keeping_the_tool(cost: Cost, arm: Arm, centre: Array) -> Cost:
    """A cost, plus a price on the tool's straying from where the spline `centre` has it.

    People's variation says little of a detour that is many times larger. This price keeps it
    short, and lets the elbow give way before the tool does.
    """
    bases = samples(len(centre), 2)[1]
    (first, window), errors = _windows(bases), tool_errors(arm, bases[0] @ centre)

    def straying(coefficients: Array, factor: float) -> Rows:
        values, jacobians = errors(bases[0] @ coefficients)
        slopes = np.pad(factor * jacobians, ((0, 0), (0, 0), (0, 2 * arm.dof)))
        return _rows(first, window, slopes, factor * values, len(centre))

    factor = TOOL_PRICE * _unit(straying(centre, 1.0)) / _unit(cost(centre))
    return lambda coefficients: Rows.join([cost(coefficients), straying(coefficients, factor)])


def explicit_cost(task: Task, duration: float, size: int) -> Cost:
    """The integral of a task's features, by Gauss's rule on each span."""
    spans, (nodes, shares) = size - DEGREE, np.polynomial.legendre.leggauss(4)
    phase = ((np.arange(spans)[:, None] + (nodes + 1) / 2) / spans).ravel()
    bases = np.array([basis(phase, order, size) / duration**order for order in range(3)])
    first, window = _windows(bases)
    arm, targets = task.arm, task.reference.at(duration * phase)
    wanted = batch.torques(arm, *targets)
    roots = np.sqrt(np.tile(shares, spans) * duration / (2 * spans))[:, None]

    def cost(coefficients: Array) -> Rows:
        q, v, a = bases @ coefficients
        points = Points(q, v, batch.torques(arm, q, v, a), *targets, wanted, duration * phase)
        chain = np.tile(np.eye(3 * arm.dof), (len(q), 1, 1))
        chain[:, 2 * arm.dof :] = batch.torque_jacobians(arm, q, v, a)
        parts = []
        for term in task.cost.terms:
            scale = roots * np.sqrt(np.asarray(term.weight))
            slopes = scale[..., None] * (term.feature.jacobian(points) @ chain)
            values = scale * term.feature.residual(points)
            parts.append(_rows(first, window, slopes, values, size))
        return Rows.join(parts)

    return cost


@dataclass(frozen=True, eq=False)
class Problem:
    """What a spline must keep to.

    Attributes:
        start: (2, n) position and velocity.
        goal: (n,) where it comes to rest.
        vias: Phases (V,), and the poses (V, n) at them.
        size: K.
        density: Samples in each span.
        avoiding: Whether the scene counts.
    """

    scene: Scene
    bounds: Bounds
    duration: float
    start: Array
    goal: Array
    vias: tuple[Array, Array]
    size: int
    density: int = 8
    avoiding: bool = True

    @cached_property
    def wanted(self) -> Array:
        """(P,) the distances to keep at the samples: a margin more, if the fixed poses have it."""
        fixed = [self.scene.distances(q) for q in (self.start[0], self.goal, *self.vias[1])]
        return np.asarray(np.min([self.scene.required + MARGIN, *fixed], axis=0))

    @property
    def spare(self) -> Array:
        """(P,) the part of that margin which must hold everywhere, however the rows are joined."""
        return (self.wanted - self.scene.required) / 4

    @cached_property
    def differences(self) -> Array:
        """(K − 1, K): from the coefficients to those of the velocity."""
        edges = knots(self.size)
        widths = (edges[SUPPORT:-1] - edges[1:-SUPPORT]) * self.duration / DEGREE
        return np.diff(np.eye(self.size), axis=0) / widths[:, None]

    def states(self, coefficients: Array, phase: Array | None = None) -> Array:
        """(3, N, n): position, velocity and acceleration, by default at the samples."""
        if phase is None:
            bases = samples(self.size, self.density)[1]
        else:
            bases = np.array([basis(phase, order, self.size) for order in range(3)])
        return np.asarray(bases @ coefficients / self.duration ** np.arange(3.0)[:, None, None])

    def confined(self, coefficients: Array) -> Array:
        """With the ends as they must be, and within the bounds on position."""
        result = np.clip(coefficients, self.bounds.lower, self.bounds.upper)
        lead = np.cumsum([0, *(1 / np.diag(self.differences, 1)[: HELD - 1])])
        result[:HELD], result[-HELD:] = self.start[0] + np.outer(lead, self.start[1]), self.goal
        return result

    def constraints(self, coefficients: Array) -> tuple[Rows, Array]:
        """Those that are near to binding, each to be kept positive; and the tolerance of each."""
        arm, bounds, ones = self.scene.arm, self.bounds, np.ones(len(self.goal))
        phase, poses = self.vias
        passing = basis(phase, 0, self.size)
        via = Rows.of(passing, ones, passing @ coefficients - poses)
        parts = [(via, 1e-7), (-via, 1e-7)]

        def both_sides(shares: Rows) -> None:
            for side in (shares, -shares):
                parts.append((side[side.values < -0.4] + (1 - 2 * MARGIN), MARGIN))

        speeds = self.differences[HELD - 1 :]
        both_sides(Rows.of(speeds, 1 / bounds.velocity, speeds @ coefficients / bounds.velocity))
        first, window = _windows(samples(self.size, self.density)[1])
        states = self.states(coefficients)
        if np.isfinite(bounds.torque).any():
            loads = batch.torques(arm, *states) / bounds.torque
            high = np.abs(loads).max(axis=1) > 0.4
            slopes = batch.torque_jacobians(arm, *states[:, high]) / bounds.torque[:, None]
            timed = window[high] / self.duration ** np.arange(3.0)[:, None]
            both_sides(_rows(first[high], timed, slopes, loads[high], self.size))
        if self.avoiding and self.scene.names:
            rows, pairs, distances, slopes = self.scene.near(states[0], self.wanted + IN_SIGHT)
            slopes = window[rows, 0, :, None] * slopes[:, None]
            gaps = Rows(first[rows], slopes, distances - self.wanted[pairs], self.size)
            parts.append((gaps, np.maximum((self.wanted - self.scene.required)[pairs] / 3, 1e-6)))
        tolerances = [np.broadcast_to(tolerance, rows.values.shape) for rows, tolerance in parts]
        return Rows.join([rows for rows, _ in parts]), np.concatenate(tolerances)


def optimise(problem: Problem, cost: Cost, coefficients: Array) -> tuple[Array, bool]:
    """Sequential quadratic programming, with a trust region and an ℓ1 merit function.

    Returns:
        The best coefficients found, and whether they keep the constraints.
    """
    c, eye = problem.confined(coefficients), np.eye(problem.size)[HELD:-HELD]
    residuals, (constraints, tolerances) = cost(c), problem.constraints(c)
    unit, radius, weight = _unit(residuals), LONGEST_STEP, 0.0
    excess = np.maximum(-constraints.values - tolerances, 0).sum()
    best = None if excess else c
    for _ in range(60):
        box = Rows.of(eye, np.full(c.shape[1], FIRM), 0 * c[HELD:-HELD])
        below, above = (
            FIRM * np.minimum(room, radius)[HELD:-HELD].ravel()
            for room in (c - problem.bounds.lower, problem.bounds.upper - c)
        )
        model = replace(residuals, slopes=residuals.slopes * unit, values=residuals.values * unit)
        rows = Rows.join([constraints, box + below, -box + above]).holding(HELD)
        step, prices = banded_qp.solve(model.holding(HELD), rows, PENALTY)
        weight = max(min(2 * prices[: len(tolerances)].max(initial=0), PENALTY), weight / 2, 1.0)
        value = model.values @ model.values / 2
        before, length = value + weight * excess, 1.0
        while length > 0.05:
            trial = problem.confined(c + length * step)
            residuals, (constraints, tolerances) = cost(trial), problem.constraints(trial)
            left = np.maximum(-constraints.values - tolerances, 0).sum()
            after = unit**2 * residuals.values @ residuals.values / 2 + weight * left
            if after < before:
                break
            length /= 2.5
        else:
            break
        c, excess, taken = trial, left, length * np.abs(step).max()
        radius = min(2 * radius, LONGEST_STEP) if length == 1 else max(taken, 1e-3)
        best = best if excess else c
        # Stop when the cost has settled, or when the constraints can be kept no better.
        if (before - after < 1e-3 * before and not excess) or before - after < 5e-3 * weight * left:
            break
    return (c, False) if best is None else (best, True)


def _unit(residuals: Rows) -> float:
    """The factor on the residuals that puts the cost, and that of a broad bump, at about 1."""
    size, n = residuals.size, residuals.slopes.shape[2]
    bump = np.sin(np.linspace(0, np.pi, size))[:, None] ** 2
    price = np.sum((residuals.matrix @ np.kron(bump, np.eye(n))) ** 2) / n
    return float((price + residuals.values @ residuals.values) ** -0.5)


def _windows(bases: Array) -> tuple[Array, Array]:
    """Each sample's first coefficient (N,), and the bases (3, N, K) from there on, (N, 3, 6)."""
    first = windows(bases[0])[0]
    columns = first[:, None] + np.arange(SUPPORT)
    return first, bases[:, np.arange(len(first))[:, None], columns].swapaxes(0, 1)


def _rows(first: Array, window: Array, slopes: Array, values: Array, size: int) -> Rows:
    """Values (N, m) whose slopes (N, m, 3n) are by [q, v, a]."""
    count, each, n = *values.shape, slopes.shape[2] // 3
    chained = window.swapaxes(1, 2)[:, None] @ slopes.reshape(count, each, 3, n)
    return Rows(first.repeat(each), chained.reshape(-1, SUPPORT, n), values.ravel(), size)
