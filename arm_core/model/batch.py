"""Dynamics, their derivatives and link frames at many points at once, a row for each point."""

from functools import lru_cache
from typing import Any

import numpy as np
import pinocchio as pin

from arm_core.arrays import Array
from arm_core.model.arm import Arm


def torques(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """Inverse dynamics."""
    return _over_rows("rnea", arm, q, v, a) + arm.friction(v)


def accelerations(arm: Arm, q: Array, v: Array, u: Array) -> Array:
    """Forward dynamics."""
    if arm.coupling is not None:  # Pinocchio's forward dynamics know no mimic joints
        net = u - torques(arm, q, v, 0 * v)
        return np.asarray(np.linalg.solve(mass_matrices(arm, q), net[..., None])[..., 0], float)
    return _over_rows("aba", arm, q, v, u - arm.friction(v))


def mass_matrices(arm: Arm, q: Array) -> Array:
    """M(q), (N, n, n)."""
    model, data, crba = arm.model, arm.data, pin.crba
    matrices = np.empty((len(q), model.nv, model.nv))
    for index, position in enumerate(_in_model(arm, q)[0]):
        matrices[index] = crba(model, data, position)
    return _square(arm, matrices)


def linearise(arm: Arm, q: Array, v: Array, u: Array) -> tuple[Array, Array]:
    """Accelerations (N, n), and their Jacobians (N, n, 3n) with respect to [q, v, u]."""
    n = arm.dof
    if arm.coupling is not None:
        a = accelerations(arm, q, v, u)
        jacobians = torque_jacobians(arm, q, v, a)
        inverse_mass = np.linalg.inv(jacobians[..., 2 * n :])
        return a, np.concatenate([-inverse_mass @ jacobians[..., : 2 * n], inverse_mass], axis=2)
    model, data, derivatives = arm.model, arm.data, pin.computeABADerivatives
    a, blocks = np.empty((len(q), n)), np.empty((3, len(q), n, n))
    rows = _in_model(arm, q, v, u - arm.friction(v))
    by_q, by_v, by_u = blocks
    for k, (position, velocity, torque) in enumerate(zip(*rows, strict=True)):
        by_q[k], by_v[k], by_u[k] = derivatives(model, data, position, velocity, torque)
        a[k] = data.ddq
    blocks = _square(arm, blocks)
    blocks[1] -= blocks[2] * arm.friction_slope(v)[:, None, :]
    return arm.generalised(a), np.concatenate(blocks, axis=2)


def torque_jacobians(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """∂(inverse dynamics)/∂[q, v, a], (N, n, 3n), friction included."""
    model, data, derivatives = arm.model, arm.data, pin.computeRNEADerivatives
    blocks = np.empty((3, len(q), model.nv, model.nv))
    for by_q, by_v, by_a, *point in zip(*blocks, *_in_model(arm, q, v, a), strict=True):
        by_q[...], by_v[...], by_a[...] = derivatives(model, data, *point)
    blocks = _square(arm, blocks)
    np.einsum("kii->ki", blocks[1])[...] += arm.friction_slope(v)
    return np.concatenate(blocks, axis=2)


def regressors(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """∂(inverse dynamics)/∂`arm.inertias`, (N, n, 10·bodies)."""
    model, data, regressor = arm.model, arm.data, pin.computeJointTorqueRegressor
    rows = np.empty((len(q), model.nv, 10 * (model.njoints - 1)))
    for row, *point in zip(rows, *_in_model(arm, q, v, a), strict=True):
        row[...] = regressor(model, data, *point)
    return arm.generalised(rows.swapaxes(1, 2)).swapaxes(1, 2)


@lru_cache(maxsize=64)
def _pool(arm: Arm) -> Any:
    return pin.ModelPool(arm.model, 1)


def _over_rows(algorithm: str, arm: Arm, *arguments: Array) -> Array:
    rows = _in_model(arm, *arguments)
    # Only builds with OpenMP have the batched calls, which are quicker even on one thread.
    if batched := len(rows[0]) and getattr(pin, f"{algorithm}InParallel", None):
        result = batched(1, _pool(arm), *(x.T for x in rows)).reshape(arm.model.nv, -1).T
    else:
        single, result = getattr(pin, algorithm), np.empty((len(rows[0]), arm.model.nv))
        for index, point in enumerate(zip(*rows, strict=True)):
            result[index] = single(arm.model, arm.data, *point)
    return arm.generalised(result)


_SHIFT = 1e-6


def acceleration_curvature(arm: Arm, q: Array, v: Array, u: Array, multipliers: Array) -> Array:
    """The Hessian (N, 3n, 3n) of multipliersᵀ·a(q, v, u), to about six digits.

    Differentiating ID(q, v, a(q, v, u)) = u twice gives −Jᵀ·∂²(νᵀID)·J, where ν = M⁻¹·multipliers
    and J = ∂(q, v, a)/∂(q, v, u). That takes n differences in q, not 3n: ID is linear in a, and
    quadratic in v with the Christoffel symbols of M as coefficients.
    """
    n = arm.dof
    a, jacobians = linearise(arm, q, v, u)
    nu = (jacobians[:, :, 2 * n :] @ multipliers[:, :, None])[..., 0]
    slopes = _torque_jacobian_slopes(arm, q, v, a)

    hessian = np.zeros((len(q), 3 * n, 3 * n))
    hessian[:, :n] = (slopes @ nu[:, None, None, :, None]).reshape(len(q), n, 3 * n)
    hessian[:, n:, :n] = hessian[:, :n, n:].swapaxes(1, 2)
    momentum_slope = hessian[:, :n, 2 * n :]
    mass_rate = np.einsum("pk,pkij->pij", nu, slopes[:, :, 2])
    friction = (arm.friction_slope(v + _SHIFT) - arm.friction_slope(v - _SHIFT)) / (2 * _SHIFT)
    hessian[:, n : 2 * n, n : 2 * n] = (
        momentum_slope
        + momentum_slope.swapaxes(1, 2)
        - mass_rate
        + np.eye(n) * (nu * friction)[:, None]
    )
    chain = np.tile(np.eye(3 * n), (len(q), 1, 1))
    chain[:, 2 * n :] = jacobians
    return -chain.swapaxes(1, 2) @ hessian @ chain


def _torque_jacobian_slopes(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """∂²ID_i/∂q_k∂y_j, indexed [point, k, y among (q, v, a), j, i]."""
    n = arm.dof
    model, data, derivatives = arm.model, arm.data, pin.computeRNEADerivatives
    shifted, *rates = _in_model(arm, q[:, None] + _SHIFT * np.eye(n + 1, n), v, a)
    blocks = np.empty((len(q), n + 1, 3, model.nv, model.nv))
    for point, positions, velocity, acceleration in zip(blocks, shifted, *rates, strict=True):
        for block, position in zip(point, positions, strict=True):
            block[0], block[1], block[2] = derivatives(
                model, data, position, velocity, acceleration
            )
    slopes = (blocks[:, :n] - blocks[:, n:]) / _SHIFT
    return _square(arm, slopes).swapaxes(3, 4)


_WORLD_AXES = pin.ReferenceFrame.LOCAL_WORLD_ALIGNED


def frame_motion(arm: Arm, frame: int, q: Array, v: Array) -> Array:
    """Position and velocity, (N, 2, 3)."""
    model, data = arm.model, arm.data
    motion = np.empty((len(q), 2, 3))
    for row, position, velocity in zip(motion, *_in_model(arm, q, v), strict=True):
        pin.forwardKinematics(model, data, position, velocity)
        row[0] = pin.updateFramePlacement(model, data, frame).translation
        row[1] = pin.getFrameVelocity(model, data, frame, _WORLD_AXES).linear
    return motion


def frame_jacobians(arm: Arm, frame: int, q: Array, v: Array) -> Array:
    """Their Jacobians with respect to [q, v, u], (N, 2, 3, 3n). Note that ∂(J·v)/∂q = dJ/dt."""
    model, data, n = arm.model, arm.data, arm.dof
    pairs = np.empty((len(q), 2, 6, model.nv))
    for row, position, velocity in zip(pairs, *_in_model(arm, q, v), strict=True):
        pin.computeJointJacobiansTimeVariation(model, data, position, velocity)
        row[0].flat = pin.getFrameJacobian(model, data, frame, _WORLD_AXES)
        row[1].flat = pin.getFrameJacobianTimeVariation(model, data, frame, _WORLD_AXES)
    jacobians = np.zeros((len(q), 2, 3, 3 * n))
    jacobians[..., :n] = arm.generalised(pairs[:, :, :3])
    jacobians[:, 1, :, n : 2 * n] = jacobians[:, 0, :, :n]
    return jacobians


def _in_model(arm: Arm, q: Array, *rates: Array) -> list[Array]:
    rows = arm.configuration(q), *map(arm.tangent, rates)
    return [np.ascontiguousarray(x, dtype=float) for x in rows]


def _square(arm: Arm, matrices: Array) -> Array:
    return arm.generalised(arm.generalised(matrices).swapaxes(-1, -2)).swapaxes(-1, -2)
