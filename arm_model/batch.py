"""Dynamics at many points at once. Each argument has one row per point."""

from functools import lru_cache
from typing import Any

import numpy as np
import pinocchio as pin

from arm_model.arm import Arm
from arm_model.arrays import Array


def torques(arm: Arm, q: Array, v: Array, a: Array) -> Array:
    """Inverse dynamics."""
    return _over_rows("rnea", arm, q, v, a) + arm.friction(v)


def accelerations(arm: Arm, q: Array, v: Array, u: Array) -> Array:
    """Forward dynamics."""
    return _over_rows("aba", arm, q, v, u - arm.friction(v))


def mass_matrices(arm: Arm, q: Array) -> Array:
    """M(q), (N, n, n)."""
    model, data, crba = arm.model, arm.data, pin.crba
    matrices = np.empty((len(q), arm.dof, arm.dof))
    for index, position in enumerate(np.ascontiguousarray(q[:, arm.to_model])):
        matrices[index] = crba(model, data, position)
    return matrices[:, arm.from_model][..., arm.from_model]


def linearise(arm: Arm, q: Array, v: Array, u: Array) -> tuple[Array, Array]:
    """Accelerations (N, n), and their Jacobians (N, n, 3n) with respect to [q, v, u]."""
    model, data, derivatives = arm.model, arm.data, pin.computeABADerivatives
    blocks = np.empty((len(q), 3, arm.dof, arm.dof))
    rows = (np.ascontiguousarray(x[:, arm.to_model]) for x in (q, v, u - arm.friction(v)))
    for block, position, velocity, torque in zip(blocks, *rows, strict=True):
        block[0], block[1], block[2] = derivatives(model, data, position, velocity, torque)
    blocks = blocks[:, :, arm.from_model][..., arm.from_model]
    blocks[:, 1] -= blocks[:, 2] * arm.friction_slope(v)[:, None, :]
    jacobians = blocks.transpose(0, 2, 1, 3).reshape(len(q), arm.dof, 3 * arm.dof)
    return accelerations(arm, q, v, u), jacobians


@lru_cache(maxsize=8)
def _pool(arm: Arm) -> Any:
    return pin.ModelPool(arm.model, 1)


def _over_rows(algorithm: str, arm: Arm, *arguments: Array) -> Array:
    rows = [np.ascontiguousarray(x[:, arm.to_model], dtype=float) for x in arguments]
    # Only builds with OpenMP have the batched calls, which are quicker even on one thread.
    if batched := len(rows[0]) and getattr(pin, f"{algorithm}InParallel", None):
        result = batched(1, _pool(arm), *(x.T for x in rows)).reshape(arm.dof, -1).T
    else:
        single, result = getattr(pin, algorithm), np.empty((len(rows[0]), arm.dof))
        for index, point in enumerate(zip(*rows, strict=True)):
            result[index] = single(arm.model, arm.data, *point)
    return np.asarray(result[:, arm.from_model])
