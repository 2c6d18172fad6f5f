"""The discrete problem: each step's dynamics x' = f(z) and cost wᵀφ(z), for z = [q, v, u].

All three integrators are explicit Runge-Kutta schemes whose stages also sample the features. The
estimator and the planner both stand on this module, so a plan is an exact extremal of the model
that the estimator fits.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.batch import acceleration_curvature
from arm_core.model.features import Points
from arm_core.model.references import Reference
from arm_core.model.task import Task

# Each stage's place in the step, and its share of the step.
_RK4: tuple[Array, Array] = (np.array([0, 0.5, 0.5, 1]), np.array([1, 2, 2, 1]) / 6)
_EULER: tuple[Array, Array] = (np.zeros(1), np.ones(1))
_STABLE, _ACCURATE = 2.78, 1.0  # RK4's step times the fastest rate of friction
_MOST_SUBSTEPS = 32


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
        places, shares = self.tableau = _RK4 if task.integrator == "rk4" else _EULER
        self.substeps = count = _substeps(task, reference.at(0.0)[0], step)
        self.places = (np.arange(count)[:, None] + places).ravel() / count
        self.quadrature = np.tile(shares, count) * (step / count if task.integrator == "rk4" else 1)
        q, v, a = reference.at((time + step * self.places[:, None]).ravel())
        self.targets = (q, v, a, batch.torques(task.arm, q, v, a))
        sizes = [
            len(term.feature.components) // len(term.names)
            for term in task.cost.terms
            for _ in term.names
        ]
        # (components, weights): which weight each residual carries.
        self.membership: Array = np.repeat(np.eye(len(sizes)), sizes, axis=0)

    def linearise(self, z: Array) -> "Steps":
        """Every step and its derivatives, at rows z = [q, v, u] of shape (N, 3n)."""
        n, h, (places, shares) = self.task.arm.dof, self.step / self.substeps, self.tableau
        stages = np.repeat(z[None], len(self.places), axis=0)
        stages[..., 2 * n :] += (self.places[:, None, None] - 0.5) * self.ramp
        chains = np.tile(np.eye(3 * n), (*stages.shape[:2], 1, 1))
        following, jacobian = z[:, : 2 * n].copy(), chains[0, :, : 2 * n].copy()
        for index, (stage, chain) in enumerate(zip(stages, chains, strict=True)):
            own = index % len(places)
            if own == 0:
                substep = slice(index, index + len(places))
                stages[substep, :, : 2 * n], chains[substep, :, : 2 * n] = following, jacobian
            v = stage[:, n : 2 * n]
            a, slopes = batch.linearise(self.task.arm, stage[:, :n], v, stage[:, 2 * n :])
            rate = np.hstack([v, a])
            rate_slopes = np.concatenate([chain[:, n : 2 * n], slopes @ chain], axis=1)
            if self.task.integrator == "semi_implicit_euler":
                rate[:, :n] += h * a
                rate_slopes[:, :n] += h * slopes
            following += h * shares[own] * rate
            jacobian += h * shares[own] * rate_slopes
            if own + 1 < len(places):
                stages[index + 1, :, : 2 * n] += h * places[own + 1] * rate
                chains[index + 1, :, : 2 * n] += h * places[own + 1] * rate_slopes
        return Steps(self, stages, chains, following, jacobian)

    def points(self, stages: Array) -> Points:
        """What features see at the stages (S, N, 3n), stage after stage."""
        q, v, u = np.split(stages.reshape(-1, stages.shape[-1]), 3, axis=1)
        return Points(q, v, u, *self.targets)

    def residuals(self, stages: Array) -> Array:
        """Every feature's residuals at the stages, (S, N, components)."""
        points = self.points(stages)
        parts = [term.feature.residual(points) for term in self.task.cost.terms]
        return np.hstack(parts).reshape(*stages.shape[:2], -1)


def _substeps(task: Task, pose: Array, step: float) -> int:
    """One, unless friction on a light link would make a whole step of RK4 blow up."""
    arm = task.arm
    if task.integrator != "rk4" or step * arm.friction_rate(pose) < _STABLE:
        return 1
    rates = np.linalg.solve(arm.mass_matrix(pose), np.diag(arm.friction_slope(0 * pose)))
    reach = step * np.abs(np.linalg.eigvals(rates)).max()
    return 1 if reach < _STABLE else min(math.ceil(reach / _ACCURATE), _MOST_SUBSTEPS)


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
        chains = self.chains.reshape(-1, *self.chains.shape[2:])
        parts = [term.feature.jacobian(points) @ chains for term in self.horizon.task.cost.terms]
        return np.concatenate(parts, axis=1).reshape(*self.residuals.shape, -1)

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
        jacobians = self.residual_jacobians
        return (jacobians.swapaxes(2, 3) @ (scale[:, None, :, None] * jacobians)).sum(axis=0)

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
        total = acceleration_curvature(task.arm, q, v, u, multipliers, stride)
        for term in task.cost.terms:
            own, pulls = np.hsplit(pulls, [len(term.feature.components)])
            total += term.feature.curvature(points, own)
        return self.chains[middle].swapaxes(1, 2) @ total @ self.chains[middle]
