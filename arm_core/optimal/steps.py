"""The discrete problem: each step's dynamics x' = f(z) and cost wᵀφ(z), for z = [q, v, u].

All three integrators are explicit Runge-Kutta schemes whose stages also sample the features. The
estimator and the planner both stand on this module, so a plan is an exact extremal of the model
that the estimator fits.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.batch import acceleration_curvature
from arm_core.model.features import Linear, Points
from arm_core.model.integrators import substeps
from arm_core.model.motion import Motion
from arm_core.model.references import Reference
from arm_core.model.task import Task

# Each stage's place in the step, and its share of the step.
RK4 = ((0.0, 0.5, 0.5, 1.0), (1 / 6, 1 / 3, 1 / 3, 1 / 6))
EULER = ((0.0,), (1.0,))
_MOST_SUBSTEPS = 32
_CACHED_STEPS = 32  # so many steps' Jacobians stay in the processor's cache

Tableau = tuple[tuple[float, ...], tuple[float, ...]]


def runge_kutta(
    rate: Callable[[float, Array], Array], state: Array, step: float, tableau: Tableau = RK4
) -> tuple[Array, list[Array]]:
    """The state `step` seconds later, and the state at each stage.

    A cost's integral over the step is `step` times the sum of its rate at each stage times the
    stage's share, `tableau[1]`.

    Args:
        rate: The state's derivative, given the place in the step from 0 to 1, and the state.
        state: Of any shape.
    """
    following, stages, slope = state, [], state
    for place, share in zip(*tableau, strict=True):
        stages.append(state + place * step * slope if place else state)
        slope = rate(place, stages[-1])
        following = following + share * step * slope
    return following, stages


def advance(
    acceleration: Callable[[Array, Array, Array], Array],
    q: Array,
    v: Array,
    u: Array,
    step: float,
    integrator: str = "rk4",
) -> tuple[Array, Array]:
    """Position and velocity after the torque `u` has been held for `step` seconds.

    Args:
        acceleration: `Arm.acceleration` for one state, or `batch.accelerations` bound to an arm
            for rows of states.
    """

    def rate(_: float, state: Array) -> Array:
        a = acceleration(state[0], state[1], u)
        return np.array(
            [state[1] + step * a if integrator == "semi_implicit_euler" else state[1], a]
        )

    q, v = runge_kutta(rate, np.array([q, v]), step, RK4 if integrator == "rk4" else EULER)[0]
    return q, v


def motion_cost(task: Task, motion: Motion) -> float:
    """The task's cost, integrated over a motion with velocities and held torques."""
    assert motion.velocity is not None and motion.effort is not None
    horizon = Horizon(task, motion.reference or task.reference, motion.time[:-1], motion.step)
    stages = horizon.advance(np.hstack([motion.position, motion.velocity, motion.effort])[:-1])[1]
    squares = np.tensordot(horizon.quadrature, horizon.residuals(stages) ** 2, 1).sum(axis=0)
    per_second = squares @ horizon.membership @ task.cost.weights / horizon.quadrature.sum()
    return float(per_second * motion.step)


class Horizon:
    """N steps of a task along a reference.

    Args:
        time: (N,) the time at which each step starts.
        step: Seconds in a step.
        ramp: (N, n), by how much the torque rises within each step; by default it is held.
    """

    def __init__(
        self, task: Task, reference: Reference, time: Array, step: float, ramp: Array | None = None
    ) -> None:
        self.task, self.time, self.step = task, time, step
        self.ramp = np.zeros((len(time), task.arm.dof)) if ramp is None else ramp
        smooth = task.integrator == "rk4"
        places, shares = self.tableau = RK4 if smooth else EULER
        count = min(substeps(task.arm, reference.at(0.0)[0], step), _MOST_SUBSTEPS) if smooth else 1
        self.substeps = count
        self.places = (np.arange(count)[:, None] + places).ravel() / count
        self.quadrature = np.tile(shares, count) * (step / count if smooth else 1)
        times = (time + step * self.places[:, None]).ravel()
        q, v, a = reference.at(times)
        self.targets = (q, v, a, batch.torques(task.arm, q, v, a), times)
        sizes = [
            len(term.feature.components) // len(term.names)
            for term in task.cost.terms
            for _ in term.names
        ]
        # (components, weights): which weight each residual carries.
        self.membership: Array = np.repeat(np.eye(len(sizes)), sizes, axis=0)

    def linearise(self, z: Array) -> "Steps":
        """Every step and its derivatives, at rows z = [q, v, u] of shape (N, 3n)."""
        n = self.task.arm.dof

        def accelerate(state: Array, torque: Array) -> Array:
            q, v = state[:, :n, -1], state[:, n:, -1]
            a, slopes = batch.linearise(self.task.arm, q, v, torque)
            rate = slopes[..., : 2 * n] @ state
            rate[..., 2 * n : -1] += slopes[..., 2 * n :]
            rate[..., -1] = a
            return rate

        # The derivatives obey the same scheme, so they go through it as columns before the state.
        start = np.tile(np.eye(2 * n, 3 * n + 1), (len(z), 1, 1))
        start[..., -1] = z[:, : 2 * n]
        end, states, torques = self._integrate(accelerate, start, z[:, 2 * n :])
        chains = np.empty((len(states), len(z), 3 * n, 3 * n))
        chains[:, :, 2 * n :] = np.eye(n, 3 * n, 2 * n)
        for chain, state in zip(chains, states, strict=True):
            chain[:, : 2 * n] = state[..., :-1]
        stages = np.concatenate([[state[..., -1] for state in states], torques], axis=2)
        return Steps(self, stages, chains, end[..., -1], end[..., :-1])

    def advance(self, z: Array) -> tuple[Array, Array]:
        """The next states (N, 2n), and the [q, v, u] at each stage (S, N, 3n). No derivatives."""
        n = self.task.arm.dof

        def accelerate(state: Array, torque: Array) -> Array:
            return batch.accelerations(self.task.arm, state[:, :n], state[:, n:], torque)

        following, states, torques = self._integrate(accelerate, z[:, : 2 * n], z[:, 2 * n :])
        return following, np.concatenate([states, torques], axis=2)

    def _integrate(
        self, accelerate: Callable[[Array, Array], Array], state: Array, torque: Array
    ) -> tuple[Array, list[Array], Array]:
        """The state after the step, and the state and the torque at each stage."""
        n, h, states = self.task.arm.dof, self.step / self.substeps, []
        torques = torque + (self.places[:, None, None] - 0.5) * self.ramp
        in_turn = iter(torques)

        def rate(_: float, state: Array) -> Array:
            v, a = state[:, n:], accelerate(state, next(in_turn))
            semi_implicit = self.task.integrator == "semi_implicit_euler"
            return np.concatenate([v + h * a if semi_implicit else v, a], axis=1)

        for _ in range(self.substeps):
            state, stages = runge_kutta(rate, state, h, self.tableau)
            states += stages
        return state, states, torques

    def points(self, stages: Array) -> Points:
        """What features see at the stages (S, N, 3n), stage after stage."""
        q, v, u = stages.reshape(-1, 3, stages.shape[-1] // 3).swapaxes(0, 1)
        return Points(q, v, u, *self.targets)

    def residuals(self, stages: Array) -> Array:
        """Every feature's residuals at the stages, (S, N, components)."""
        points = self.points(stages)
        parts = [term.feature.residual(points) for term in self.task.cost.terms]
        return np.hstack(parts).reshape(*stages.shape[:2], -1)


class Knots:
    """Those of `length` steps at which to compute something smooth that is costly.

    They are `stride` steps apart, and closer at the start, where fast transients die out.

    Attributes:
        rows: Their indices, the first and the last among them.
    """

    def __init__(self, length: int, stride: int) -> None:
        from scipy.sparse import csr_array

        rows = [0]
        while rows[-1] < length - 1:
            rows.append(min(rows[-1] + max(min(rows[-1] // 4, stride), 1), length - 1))
        self.rows = np.array(rows)
        # Each step lies on the cubic through the four nearest knots.
        steps, order = np.arange(length), min(4, len(rows))
        first = np.clip(np.searchsorted(rows, steps) - 2, 0, len(rows) - order)
        near = first[:, None] + np.arange(order)
        at, same = self.rows[near], np.eye(order, dtype=bool)
        ratios = (steps[:, None] - at)[:, None] / (at[:, :, None] - at[:, None] + same)
        shares = np.where(same, 1.0, ratios).prod(axis=2)
        self._matrix = csr_array((shares.ravel(), near.ravel(), order * np.arange(length + 1)))

    def spread(self, values: Array) -> Array:
        """Values at the knots, (knots, ...), as values at every step."""
        spread: Array = self._matrix @ values.reshape(len(values), -1)
        return spread.reshape(-1, *values.shape[1:])


knots = lru_cache(maxsize=32)(Knots)


@dataclass(frozen=True, eq=False)
class Steps:
    """N steps, linearised.

    Attributes:
        stages: (S, N, 3n), the [q, v, u] at which the integrator samples each step.
        chains: (S, N, 3n, 3n), ∂stage/∂z.
        following: (N, 2n), the next state f(z).
        jacobian: (N, 2n, 3n), ∂f/∂z = [A, B].
    """

    horizon: Horizon
    stages: Array
    chains: Array
    following: Array
    jacobian: Array

    @cached_property
    def residuals(self) -> Array:
        """(S, N, components)."""
        return self.horizon.residuals(self.stages)

    @cached_property
    def residual_jacobians(self) -> Array:
        """∂residuals/∂z, (S, N, components, 3n)."""
        points = self.horizon.points(self.stages)
        count, length, width = self.stages.shape
        # A step's stages lie side by side in memory, which makes `hessian` one product a step.
        jacobians = np.empty((length, count, len(self.horizon.membership), width)).swapaxes(0, 1)
        first = 0
        for term in self.horizon.task.cost.terms:
            feature, last = term.feature, first + len(term.feature.components)
            if isinstance(feature, Linear):
                rows = slice(feature.block * width // 3, (feature.block + 1) * width // 3)
                jacobians[:, :, first:last] = self.chains[:, :, rows]
            else:
                own = feature.jacobian(points)
                own = own.reshape(count, length, -1, width) if own.ndim == 3 else own
                np.matmul(own, self.chains, out=jacobians[:, :, first:last])
            first = last
        return jacobians

    @property
    def features(self) -> Array:
        """φ, (N, weights): a step costs φ @ weights."""
        squares = np.tensordot(self.horizon.quadrature, self.residuals**2, 1)
        return squares @ self.horizon.membership

    @cached_property
    def gradients(self) -> Array:
        """∂φ/∂z, (N, 3n, weights)."""
        return self.pull_back(self.residuals)

    def pull_back(self, residuals: Array) -> Array:
        """What `gradients` would be with other residuals (S, N, components)."""
        scaled = 2 * self.horizon.quadrature[:, None, None] * residuals
        by_component = np.einsum("snc,sncz->nzc", scaled, self.residual_jacobians)
        return by_component @ self.horizon.membership

    def hessian(self, weights: Array) -> Array:
        """The Gauss-Newton Hessian of each step's cost, (N, 3n, 3n)."""
        scale = 2 * np.outer(self.horizon.quadrature, self.horizon.membership @ weights)
        jacobians = self.residual_jacobians.swapaxes(0, 1)
        jacobians = jacobians.reshape(len(jacobians), scale.size, -1)
        hessian = np.empty((len(jacobians), *2 * jacobians.shape[2:]))
        for first in range(0, len(hessian), _CACHED_STEPS):
            some = jacobians[first : first + _CACHED_STEPS]
            scaled = scale.reshape(-1, 1) * some
            np.matmul(some.swapaxes(1, 2), scaled, out=hessian[first : first + _CACHED_STEPS])
        return hessian

    def curvature(self, weights: Array, costates: Array, stride: int = 1) -> Array:
        """What `hessian` lacks of the Hessian of the Hamiltonian wᵀφ + λᵀf, (N, 3n, 3n).

        It is exact for the Euler schemes. For RK4 it is sampled once, in the middle of the step,
        which is right to second order and a quarter of the work.

        Args:
            costates: (N, 2n), the λ at the end of each step.
            stride: Interpolate the dynamics' part between every so many steps.
        """
        horizon, task = self.horizon, self.horizon.task
        n, h, middle = task.arm.dof, horizon.step, len(self.stages) // 2
        rows = slice(middle * len(costates), (middle + 1) * len(costates))
        everywhere = horizon.points(self.stages)
        points = Points(*(getattr(everywhere, field.name)[rows] for field in fields(Points)))
        pulls = 2 * horizon.quadrature.sum() * self.residuals[middle]
        pulls = pulls * (horizon.membership @ weights)
        if task.integrator == "rk4":
            start = (costates[:, None] @ self.jacobian)[:, 0, : 2 * n]
            costates = (costates + start + self.gradients[:, : 2 * n] @ weights) / 2
        multipliers = h * costates[:, n:]
        if task.integrator == "semi_implicit_euler":
            multipliers = multipliers + h * h * costates[:, :n]
        q, v, u = points.position, points.velocity, points.torque
        few = knots(len(q), stride) if stride > 1 else None
        sampled = (x[few.rows] if few else x for x in (q, v, u, multipliers))
        total = acceleration_curvature(task.arm, *sampled)
        total = few.spread(total) if few else total
        for term in task.cost.terms:
            own, pulls = np.hsplit(pulls, [len(term.feature.components)])
            total += term.feature.curvature(points, own)
        return self.chains[middle].swapaxes(1, 2) @ total @ self.chains[middle]
