"""Where a link's origin is and how fast it moves, in world axes, at many points at once."""

import numpy as np
import pinocchio as pin

from arm_model.arm import Arm
from arm_model.arrays import Array

_WORLD_AXES = pin.ReferenceFrame.LOCAL_WORLD_ALIGNED


def frame_motion(arm: Arm, frame: int, q: Array, v: Array) -> Array:
    """Position and velocity, (N, 2, 3)."""
    model, data = arm.model, arm.data
    motion = np.empty((len(q), 2, 3))
    for row, position, velocity in zip(motion, *_in_model_order(arm, q, v), strict=True):
        pin.forwardKinematics(model, data, position, velocity)
        row[0] = pin.updateFramePlacement(model, data, frame).translation
        row[1] = pin.getFrameVelocity(model, data, frame, _WORLD_AXES).linear
    return motion


def frame_jacobians(arm: Arm, frame: int, q: Array, v: Array) -> Array:
    """Their Jacobians with respect to [q, v, u], (N, 2, 3, 3n). Note that ∂(J·v)/∂q = dJ/dt."""
    model, data, n = arm.model, arm.data, arm.dof
    pairs = np.empty((len(q), 2, 6, n))
    for row, position, velocity in zip(pairs, *_in_model_order(arm, q, v), strict=True):
        pin.computeJointJacobiansTimeVariation(model, data, position, velocity)
        row[0].flat = pin.getFrameJacobian(model, data, frame, _WORLD_AXES)
        row[1].flat = pin.getFrameJacobianTimeVariation(model, data, frame, _WORLD_AXES)
    jacobians = np.zeros((len(q), 2, 3, 3 * n))
    jacobians[..., :n] = pairs[:, :, :3, arm.from_model]
    jacobians[:, 1, :, n : 2 * n] = jacobians[:, 0, :, :n]
    return jacobians


def _in_model_order(arm: Arm, *arrays: Array) -> list[Array]:
    return [np.ascontiguousarray(x[:, arm.to_model]) for x in arrays]
