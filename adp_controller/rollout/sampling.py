"""Where rollouts start."""

import numpy as np

from arm_model.arm import Arm
from arm_model.arrays import Array


def working_range(arm: Arm) -> Array:
    """The largest error [e_q, e_v] that a policy is trained for."""
    travel = np.where(arm.prismatic, 0.5, 1.3 if arm.dof <= 2 else 0.8)
    travel = np.minimum(travel, arm.upper_limit - arm.lower_limit)
    return np.concatenate([travel, np.minimum(1.0, 2 * arm.velocity_limit)])
