"""The limits that a plan keeps to, and which of them it touches."""

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds

LEAST_HEADROOM = 0.01  # on positions and speeds, which a tracking arm overshoots a little
POSITION_SCALE = 0.5  # rad or m: headroom is this share of it, or of half the range if that is less


def plan_bounds(arm: Arm, start: Array, headroom: float) -> Bounds:
    """The URDF's limits less a share `headroom`. A start within that margin may stay in it."""
    q, v = start.reshape(2, -1)
    share = max(headroom, LEAST_HEADROOM)
    margin = share * np.minimum(POSITION_SCALE, (arm.upper_limit - arm.lower_limit) / 2)
    return Bounds(
        np.minimum(arm.lower_limit + margin, (arm.lower_limit + q) / 2 - 1e-10),
        np.maximum(arm.upper_limit - margin, (arm.upper_limit + q) / 2 + 1e-10),
        np.maximum((1 - share) * arm.velocity_limit, np.abs(v)),
        (1 - headroom) * arm.torque_limit,
    )


def touched_limits(arm: Arm, bounds: Bounds, z: Array) -> tuple[str, ...]:
    """A phrase for each kind of limit that the rows z = [q, v, u] reach, naming the joints."""
    q, v, u = np.hsplit(z, 3)
    gaps = {
        "position": np.minimum(q - bounds.lower, bounds.upper - q)[1:],
        "speed": 1 - np.abs(v[1:]) / bounds.velocity,
        "torque": 1 - np.abs(u[:-1]) / bounds.torque,
    }
    joints = {kind: np.array(arm.joints)[gap.min(axis=0) < 1e-5] for kind, gap in gaps.items()}
    return tuple(
        f"the {kind} limit of {', '.join(names)}" for kind, names in joints.items() if len(names)
    )
