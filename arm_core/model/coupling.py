"""Which joints, and which weights, have nothing to do with each other.

A SCARA's quill neither moves the other joints nor feels them. Scaling all of its weights alike then
changes no optimal motion, so no data can tell that scale.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array, Mask
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.cost import Cost
from arm_core.model.features import Points

SAMPLES = 6
# A weaker influence is the rounding of an angle in the URDF, such as 3.1416 for π.
WEAKEST = 1e-4


def coupled_joints(arm: Arm) -> Mask:
    """(n, n): whether the dynamics link two joints, directly or through a third."""
    q, v, u = _anywhere(arm)[:3]
    slopes = np.abs(batch.linearise(arm, q, v, u + batch.torques(arm, q, v, 0 * v))[1]).max(axis=0)
    slopes = slopes.reshape(arm.dof, 3, arm.dof)
    root = np.sqrt(np.diag(slopes[:, 2]))  # of 1 / inertia, which puts all joints in like units
    by_state = slopes[:, :2].max(axis=1) * root / root[:, None]
    return _closure((by_state > 10 * WEAKEST) | (slopes[:, 2] > WEAKEST * np.outer(root, root)))


@lru_cache(maxsize=512)
def weight_joints(arm: Arm, cost: Cost) -> Mask:
    """(weights, n): the joints whose position, velocity or torque each weight's feature sees."""
    points, touched = Points(*_anywhere(arm)), []
    for term in cost.terms:
        shape = (-1, len(term.feature.components), 3, arm.dof)
        slopes = np.abs(term.feature.jacobian(points)).reshape(shape).max(axis=(0, 2))
        joints = ~(slopes <= WEAKEST * slopes.max())
        touched += [joints.any(axis=0)] if term.shared else list(joints)
    return np.array(touched)


@lru_cache(maxsize=512)
def weight_groups(arm: Arm, cost: Cost) -> NDArray[np.intp]:
    """For each weight, its group's number. Only weights of one group can be compared."""
    reach = weight_joints(arm, cost)
    groups: NDArray[np.intp] = _closure(reach @ coupled_joints(arm) @ reach.T).argmax(axis=1)
    # A weight that no joint affects is open for a reason of its own.
    return np.where(reach.any(axis=1), groups, groups[reach.any(axis=1).argmax()])


def _anywhere(arm: Arm) -> Array:
    """Arbitrary values for each field of `Points`."""
    return np.random.default_rng(0).uniform(-1, 1, (7, SAMPLES, arm.dof))


def _closure(linked: Mask) -> Mask:
    reached: Mask = linked | linked.T | np.eye(len(linked), dtype=bool)
    for _ in range(len(linked).bit_length()):
        reached = reached @ reached
    return reached
