"""The arm's model as unknowns, which all segments share like the weights.

Of the parameters θ of `arm_core.model.uncertainty`, many act on the dynamics only in sums. So an
independent few stand for all, and inherit their prior. They are held in ξ, in units of their
default spread and from the prior's mean.

A change in ξ changes the torque that a motion takes by Y·δξ. That is how it enters a step: as a
torque, together with its pull on the optimality conditions, −∂(pᵀY)/∂[q, v, a], where p is the
multiplier of the equation u = ID(q, v, a).
"""

import copy
from dataclasses import fields, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dger

from arm_core.arrays import Array, Mask
from arm_core.least_squares import solve_above, triangular_factor
from arm_core.model import batch, uncertainty
from arm_core.model.arm import Arm
from arm_core.model.cost import Cost, Term
from arm_core.model.features import Acceleration, Points
from arm_core.model.task import Task
from arm_core.optimal.steps import Knots, Steps

# What each block of θ is to a user.
SOURCES = {
    "masses": ("inertia",),
    "rotor_inertia": ("rotor_inertia",),
    "friction": ("damping", "dry_friction", "friction_velocity"),
    "geometry": ("placement",),
    "sensors": ("torque_offset", "lag"),
}
_DEPENDENT = 1e-5  # of a joint's torque: the rounding of an angle in the URDF leaves this much
_SHIFT = 1e-6
_POSES = 4
_SHRINKING = 3.0  # the factor by which the arm may get lighter in one step
_DAMPING_TIME = 0.05  # seconds, over which negative friction counts as lost inertia
_DOUBTFUL = 15.0  # the precision of the unknown for that speed, over its default
_SPEED_STRIDE = 0.7  # in the logarithm of `friction_velocity`


_models: WeakKeyDictionary[Arm, dict[str, "Model"]] = WeakKeyDictionary()


@lru_cache(maxsize=16)
def model_of(task: Task) -> "Model | None":
    """The task's unknowns; None if it declares its model exact."""
    if (prior := task.uncertainty) is None:
        return None
    known = _models.setdefault(task.arm, {})
    if prior.fingerprint not in known:
        known[prior.fingerprint] = Model(task.arm.with_parameters(), prior)
    return known[prior.fingerprint]


class Model:
    """The unknowns ξ of one arm.

    Attributes:
        size: How many there are.
        blocks: Where each block of θ stands in ξ. The sensors' come last.
        dynamic: How many come before those.
        prior: (size, size), for which the prior's χ² is ‖prior @ ξ‖².
        measured: Whether the prior comes from identifying the arm.
    """

    def __init__(self, arm: Arm, prior: uncertainty.Uncertainty) -> None:
        self.arm, self.measured, self._layout = arm, prior.measured, uncertainty.layout(arm)
        usual = uncertainty.default_uncertainty(arm).covariance
        self._chosen, regroup = _independent(arm, np.sqrt(np.diag(usual)))
        self._units, self._count = np.sqrt(np.diag(regroup @ usual @ regroup.T)), len(usual)
        self.size = len(self._chosen)
        self.blocks = {
            name: slice(*np.searchsorted(self._chosen, [place.start, place.stop]))
            for name, place in self._layout.items()
        }
        self.dynamic = int(self.blocks["torque_offset"].start)
        self._mean = regroup @ prior.mean
        covariance = regroup @ prior.covariance @ regroup.T / self._units / self._units[:, None]
        values, vectors = np.linalg.eigh(covariance)
        self.prior: Array = vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1] + 1e-16))
        self.prior = self.prior.T

        own = [arm.inertias.ravel(), arm.rotor_inertia, arm.damping, arm.dry_friction]
        self._linear = self._chosen < self._layout["dry_friction"].stop
        self._nominal = regroup[:, : self._layout["dry_friction"].stop] @ np.concatenate(own)
        # Positions tell friction mostly by its square, so a negative one would be a false minimum.
        friction = slice(self.blocks["damping"].start, self.blocks["dry_friction"].stop)
        self._lowest = np.full(self.size, -np.inf)
        self._lowest[friction] = -((self._nominal + self._mean) / self._units)[friction].clip(0)
        self.arms = lru_cache(maxsize=2)(self._arms)
        self._inertia = self._mass_matrices()

    def values(self, unknowns: Array, block: str) -> Array:
        """One block of θ."""
        return (self._mean + unknowns * self._units)[self.blocks[block]]

    def units(self, block: str) -> Array:
        """∂θ/∂ξ in one block."""
        return self._units[self.blocks[block]]

    def task_at(self, task: Task, unknowns: Array) -> Task:
        """The task on the arm that these unknowns give."""
        arm = self.arms(unknowns.tobytes())[0]
        return replace(task, arm=arm, cost=Cost(tuple(_on_arm(t, arm) for t in task.cost.terms)))

    def _arms(self, key: bytes) -> list[Arm]:
        """The arm at ξ, and the same with each unknown of the geometry a little larger."""
        change = np.zeros(self._count)
        change[self._chosen] = self._mean + np.frombuffer(key) * self._units
        shifts = _SHIFT * np.eye(self._count)[self._chosen[self.blocks["placement"]]]
        return [uncertainty.changed(self.arm, change + shift) for shift in (0.0, *shifts)]

    def guess(self, equations: Array) -> Array:
        """The ξ that suits the prior and these equations (m, size + 1) in [ξ, 1]."""
        equations = triangular_factor(np.vstack([equations, np.pad(self.prior, ((0, 0), (0, 1)))]))
        return self.step(equations, np.zeros(self.size))

    def step(self, equations: Array, unknowns: Array) -> Array:
        """The δξ that solves the equations, damped as far as keeps the mass matrix positive.

        Args:
            equations: A triangle, whose product with [δξ, 1] the step makes small.
        """
        # Friction's speed acts only through friction that is there. Where that is in doubt, the
        # steps would swing for ever, so the speed stays at the prior's until the data tells it.
        index = self.blocks["friction_velocity"].start
        held = np.zeros((1, self.size + 1))
        held[0, index], held[0, -1] = 1.0, unknowns[index]
        known = np.sum(np.linalg.inv(equations[: self.size, :-1])[index] ** 2) ** -1
        equations = np.vstack([equations, held * _DOUBTFUL / np.hypot(1, known / _DOUBTFUL)])
        now = self._inertia @ np.append(unknowns, 1.0)
        values, vectors = np.linalg.eigh(now)
        whiten = vectors / np.sqrt(np.abs(values))[:, None]
        relative = np.einsum("kia,kijp->kajp", whiten, self._inertia[..., :-1])
        relative = np.einsum("kjb,kajp->kabp", whiten, relative)
        speed = np.eye(self.size)[self.blocks["friction_velocity"]]
        speed *= self.units("friction_velocity") / _SPEED_STRIDE
        rows, strengths = [triangular_factor(relative.reshape(-1, self.size)), speed], np.zeros(2)
        for _ in range(40):
            damping = np.vstack([s * part for s, part in zip(strengths, rows, strict=True)])
            damped = np.vstack([equations, np.pad(damping, ((0, 0), (0, 1)))])
            change = solve_above(damped, self._lowest - unknowns)
            lightest = np.linalg.eigvalsh(relative @ change).min()
            too_far = np.array([lightest < 1 / _SHRINKING - 1, abs(speed[0] @ change) > 1])
            if not too_far.any():
                break
            strengths = np.where(too_far, np.maximum(3 * strengths, 0.01), strengths)
        return change

    def _mass_matrices(self) -> Array:
        """(k, n, n, size + 1): at a few poses, with and without friction, as linear in [ξ, 1]."""
        n, arm = self.arm.dof, self.arms(np.zeros(self.size).tobytes())[0]
        poses = np.random.default_rng(1).uniform(-3, 3, (_POSES, n))
        q, a = np.repeat(poses, n, axis=0), np.tile(np.eye(n), (_POSES, 1))
        by_inertia = batch.regressors(arm, q, 0 * q, a) - batch.regressors(arm, q, 0 * q, 0 * q)
        matrices = np.zeros((2, _POSES, n, n, self.size + 1))
        inertia = self.blocks["inertia"]
        matrices[..., inertia] = by_inertia[..., self._chosen[inertia]].reshape(_POSES, n, n, -1)
        matrices[..., -1] = batch.mass_matrices(arm, poses)
        diagonal = np.eye(n) * np.eye(n)[:, None]
        matrices[..., self.blocks["rotor_inertia"]] = diagonal
        matrices[1, ..., self.blocks["damping"]] = _DAMPING_TIME * diagonal
        matrices[1, ..., self.blocks["dry_friction"]] = _DAMPING_TIME * diagonal
        matrices[1, ..., -1] += _DAMPING_TIME * np.diag(arm.damping + arm.dry_friction)
        return (matrices * np.append(self._units, 1.0)).reshape(-1, n, n, self.size + 1)

    def torque_slopes(self, unknowns: Array, motion: Array, knots: Knots) -> Array:
        """Y, (L, n, dynamic + 1), at rows [q, v, a]. Its last column is the torque itself."""
        (arm, *shifted), n = self.arms(unknowns.tobytes()), self.arm.dof
        q, v, a = np.hsplit(motion, 3)
        slopes = np.zeros((len(q), n, self.dynamic + 1))
        inertia = self.blocks["inertia"]
        slopes[..., inertia] = batch.regressors(arm, q, v, a).take(self._chosen[inertia], axis=2)
        slopes[..., -1] = torque = batch.torques(arm, q, v, a)
        few = np.hsplit(motion[knots.rows], 3)
        if shifted:
            moved = np.stack([batch.torques(other, *few) for other in shifted], axis=2)
            by_placement = (moved - torque[knots.rows, :, None]) / _SHIFT
            slopes[..., self.blocks["placement"]] = knots.spread(by_placement)
        x = v / arm.friction_velocity
        self._fill_joints(slopes, a, v, np.tanh(x), -arm.dry_friction * x * (1 - np.tanh(x) ** 2))
        slopes[..., :-1] *= self._units[: self.dynamic]
        return slopes

    def _fill_joints(
        self, slopes: Array, rotor: Array, damping: Array, dry: Array, speed: Array
    ) -> None:
        """Write the columns of the unknowns that act on one joint each, and of their speed."""
        for block, column in (
            ("rotor_inertia", rotor),
            ("damping", damping),
            ("dry_friction", dry),
        ):
            np.einsum("kii->ki", slopes[..., self.blocks[block]])[...] = column
        slopes[..., self.blocks["friction_velocity"]] = speed[..., None]

    def _pulls(self, unknowns: Array, motion: Array, p: Array, knots: Knots) -> Array:
        """∂(pᵀY)/∂[q, v, a], (L, 3n, dynamic + 1)."""
        (arm, *shifted), n = self.arms(unknowns.tobytes()), self.arm.dof
        few, multipliers = motion[knots.rows], p[knots.rows, None]
        around = (few[:, None] + _SHIFT * np.eye(3 * n + 1, 3 * n)).reshape(-1, 3 * n)
        regressors = batch.regressors(arm, *np.hsplit(around, 3))
        products = (multipliers[:, None] @ regressors.reshape(len(few), 3 * n + 1, n, -1))[:, :, 0]
        by_inertia = (products[:, :-1] - products[:, -1:]) / _SHIFT
        own, *moved = (
            (multipliers @ batch.torque_jacobians(other, *np.hsplit(few, 3)))[:, 0]
            for other in (arm, *shifted)
        )
        sampled = np.zeros((len(few), 3 * n, self.dynamic + 1))
        sampled[..., self.blocks["inertia"]] = by_inertia[..., self._chosen[self.blocks["inertia"]]]
        sampled[..., self.blocks["placement"]] = (
            np.reshape(moved, (-1, *own.shape)) - own
        ).transpose(1, 2, 0) / _SHIFT
        sampled[..., -1] = by_inertia @ arm.inertias.ravel()
        pulls = knots.spread(sampled)

        v = motion[:, n : 2 * n]
        x, zero = v / arm.friction_velocity, 0 * p
        steepness = p * (1 - np.tanh(x) ** 2) / arm.friction_velocity
        by_speed = arm.dry_friction * steepness * (2 * x * np.tanh(x) - 1)
        self._fill_joints(pulls[:, n : 2 * n], zero, p, steepness, by_speed)
        self._fill_joints(pulls[:, 2 * n :], p, zero, zero, zero)
        pulls[:, n:, -1] += np.hstack([p * arm.friction_slope(v), p * arm.rotor_inertia])
        pulls *= np.append(self._units[: self.dynamic], 1.0)
        return pulls

    def columns(
        self,
        unknowns: Array,
        steps: Steps,
        weights: Array,
        hessian: Array,
        pinned: Array,
        knots: Knots,
    ) -> tuple[Array, Array]:
        """What each of the dynamic unknowns adds to the defects and to the Hamiltonian's gradient.

        Args:
            hessian: (L, 3n, 3n), of the Hamiltonian.
            pinned: (L, n), Bᵀλ for the torques that stand at a limit, and NaN for the others.

        Returns:
            (L, 2n, dynamic) and (L, 3n, dynamic).
        """
        horizon, n = steps.horizon, self.arm.dof
        shares = horizon.quadrature / horizon.quadrature.sum()
        mean, chain = (np.tensordot(shares, x, 1) for x in (steps.stages, steps.chains))
        motion, slopes = mean_motion(steps), chain.copy()
        slopes[:, 2 * n :] = (steps.jacobian[:, n:] - np.eye(n, 3 * n, n)) / horizon.step
        q, v, a, u, time = (
            np.tensordot(shares, x.reshape(len(shares), -1, *x.shape[1:]), 1)
            for x in horizon.targets
        )
        points = Points(mean[:, :n], mean[:, n : 2 * n], mean[:, 2 * n :], q, v, a, u, time)
        push, by_torque, by_target = _torque_terms(horizon.task.cost, points, weights)
        scale = 2 * horizon.quadrature.sum()
        p = np.where(np.isnan(pinned), -scale * push, pinned)

        # Scaling the whole arm only scales its torques, and positions must not seem to tell that.
        whole = (self._nominal + self._mean + unknowns * self._units) * self._linear / self._units
        whole = whole[: self.dynamic] / (whole @ whole)

        def exact_in_scale(columns: Array, of_whole: Array) -> Array:
            columns[..., -1] = of_whole - columns[..., -1]
            # One rank-one update in place: these arrays are the largest of the fit.
            flat = columns.reshape(-1, columns.shape[-1]).T
            flat = dger(1.0, np.append(whole, 0), flat[-1].copy(), a=flat, overwrite_a=True)
            return np.reshape(flat.T, columns.shape)[..., :-1]

        torque = exact_in_scale(self.torque_slopes(unknowns, motion, knots), points.torque)
        pulls = self._pulls(unknowns, motion, p, knots)
        gradients = exact_in_scale(-slopes.swapaxes(1, 2) @ pulls, np.pad(-p, ((0, 0), (2 * n, 0))))
        back, spare = scale * chain.swapaxes(1, 2), pulls[..., :-1]
        gradients += np.matmul(back @ by_torque - hessian[..., 2 * n :], torque, out=spare)
        if by_target.any():
            target = np.hstack([q, v, a])
            target, at = (
                (target, knots) if np.ptp(target, axis=0).any() else (target[:1], Knots(1, 1))
            )
            aim = exact_in_scale(self.torque_slopes(unknowns, target, at), u[: len(target)])
            gradients += np.matmul(back @ by_target, aim, out=spare)
        for term in horizon.task.cost.with_weights(weights).terms:
            if term.feature.frame and len(arms := self.arms(unknowns.tobytes())) > 1:
                few = Points(*(getattr(points, field.name)[knots.rows] for field in fields(Points)))
                own, *moved = (_half_gradient(_on_arm(term, arm), few) for arm in arms)
                shifts = knots.spread(np.stack(moved, axis=2) - own[..., None]) / _SHIFT
                gradients[..., self.blocks["placement"]] += back @ shifts * self.units("placement")
        return -steps.jacobian[..., 2 * n :] @ torque, gradients


def mean_motion(steps: Steps) -> Array:
    """Each step's mean [q, v, a], (L, 3n)."""
    n, quadrature = steps.horizon.task.arm.dof, steps.horizon.quadrature
    motion = np.tensordot(quadrature / quadrature.sum(), steps.stages, 1)
    motion[:, 2 * n :] = (steps.following - steps.stages[0, :, : 2 * n])[:, n:] / steps.horizon.step
    return motion


def _on_arm(term: Term, arm: Arm) -> Term:
    feature = copy.copy(term.feature)
    feature.arm = arm
    return replace(term, feature=feature)


def _half_gradient(term: Term, points: Points) -> Array:
    """Of a term's rate of cost, (N, 3n)."""
    weighted = term.feature.residual(points) * np.asarray(term.weight)
    return (weighted[:, None] @ term.feature.jacobian(points))[:, 0]


def _torque_terms(cost: Cost, points: Points, weights: Array) -> tuple[Array, Array, Array]:
    """Of half the cost's rate at fixed acceleration: ∂/∂u, ∂²/∂z∂u and ∂²/∂z∂(reference's u)."""
    length, n = points.torque.shape
    push, (by_torque, by_target) = np.zeros((length, n)), np.zeros((2, length, 3 * n, n))
    first = Points(*(getattr(points, field.name)[:1] + 0.5 for field in fields(Points)))
    for term in cost.with_weights(weights).terms:
        feature = term.feature
        if isinstance(feature, Acceleration) or not feature.jacobian(first)[..., 2 * n :].any():
            continue
        residual, jacobian = feature.residual(points), feature.jacobian(points)
        weighted = jacobian.swapaxes(-1, -2) * np.asarray(term.weight)
        push += (weighted[..., 2 * n :, :] @ residual[..., None])[..., 0]
        curvature = feature.curvature(points, residual * np.asarray(term.weight))
        by_torque += (weighted @ jacobian + curvature)[..., 2 * n :]
        moved = [
            feature.residual(replace(points, reference_torque=points.reference_torque + shift))
            for shift in np.eye(n) / 1024
        ]
        by_target += weighted @ ((np.stack(moved, axis=2) - residual[..., None]) * 1024)
    return push, by_torque, by_target


def _independent(arm: Arm, spreads: Array) -> tuple[NDArray[np.intp], Array]:
    """Entries of θ that can stand for all, in order, and the matrix that gathers θ into them."""
    n, place = arm.dof, uncertainty.layout(arm)
    q, v, a = np.random.default_rng(0).uniform(-2, 2, (3, 20 * len(arm.inertias) // n + 20, n))
    slopes = np.zeros((len(q), n, len(spreads)))
    slopes[..., place["inertia"]] = batch.regressors(arm, q, v, a)
    slopes[..., place["rotor_inertia"]] = a[:, None] * np.eye(n)
    slopes[..., place["placement"]] = uncertainty.placement_slopes(arm, q, v, a)
    slopes *= spreads
    slopes = (slopes / np.linalg.norm(slopes, axis=(0, 2))[:, None]).reshape(-1, len(spreads))

    # Masses are chosen only where nothing else will do, so none passes through zero.
    entries = np.arange(len(spreads))
    inertia = entries[place["inertia"]]
    groups = entries[place["rotor_inertia"]], inertia[inertia % 10 > 0], inertia[::10]
    left, chosen = slopes.copy(), []
    for group in (*groups, entries[place["placement"]]):
        # Of equal columns, every computer must choose the same.
        while (sizes := np.linalg.norm(left[:, group], axis=0)).max() > _DEPENDENT:
            chosen.append(group[np.argmax(sizes * (1 + 1e-4 * group))])
            unit = left[:, chosen[-1]] / np.linalg.norm(left[:, chosen[-1]])
            left -= np.outer(unit, unit @ left)
    regroup = np.eye(len(spreads))
    shared: Mask = np.isin(entries, np.concatenate([*groups, entries[place["placement"]]]))
    regroup[chosen] = np.linalg.lstsq(slopes[:, chosen], slopes, rcond=None)[0]
    regroup *= spreads[:, None] / spreads
    kept = np.flatnonzero(~shared | np.isin(entries, chosen))
    return kept, regroup[kept]
