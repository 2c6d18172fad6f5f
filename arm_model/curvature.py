"""Second derivatives of the dynamics, which Pinocchio's Python bindings lack."""

import numpy as np
import pinocchio as pin

from arm_model import batch
from arm_model.arm import Arm
from arm_model.arrays import Array

_SHIFT = 1e-6


def acceleration_curvature(
    arm: Arm, q: Array, v: Array, u: Array, multipliers: Array, stride: int = 1
) -> Array:
    """The Hessian (N, 3n, 3n) of multipliersᵀ·a(q, v, u), to about six digits.

    Differentiating ID(q, v, a(q, v, u)) = u twice gives −Jᵀ·∂²(νᵀID)·J, where ν = M⁻¹·multipliers
    and J = ∂(q, v, a)/∂(q, v, u). That takes n differences in q, not 3n: ID is linear in a, and
    quadratic in v with the Christoffel symbols of M as coefficients.

    Args:
        stride: For points along one motion: compute every so many, and interpolate between them.
    """
    if stride > 1 and len(q) > 1:
        knots = np.unique([*range(0, len(q), stride), len(q) - 1])
        sampled = acceleration_curvature(arm, q[knots], v[knots], u[knots], multipliers[knots])
        place = np.interp(np.arange(len(q)), knots, np.arange(len(knots)))
        before = np.minimum(place.astype(int), len(knots) - 2)
        return sampled[before] + (place - before)[:, None, None] * np.diff(sampled, axis=0)[before]
    n = arm.dof
    a, jacobians = batch.linearise(arm, q, v, u)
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
    n, order, back = arm.dof, arm.to_model, arm.from_model
    model, data, derivatives = arm.model, arm.data, pin.computeRNEADerivatives
    shifted = np.ascontiguousarray((q[:, None] + _SHIFT * np.eye(n + 1, n))[..., order])
    blocks = np.empty((len(q), n + 1, 3, n, n))
    rates = (np.ascontiguousarray(x[:, order]) for x in (v, a))
    for point, positions, velocity, acceleration in zip(blocks, shifted, *rates, strict=True):
        for block, position in zip(point, positions, strict=True):
            block[0], block[1], block[2] = derivatives(
                model, data, position, velocity, acceleration
            )
    slopes = (blocks[:, :n] - blocks[:, n:]) / _SHIFT
    return slopes[..., back, :][..., back].swapaxes(3, 4)
