"""The integrators' names, and the step that they need under stiff friction."""

import math

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

INTEGRATORS = ("rk4", "euler", "semi_implicit_euler")

# The step times the fastest rate of decay. RK4 is stable up to 2.78; the rest is for other poses.
_STABLE = 2.0


def stable_step(arm: Arm, q: Array) -> float:
    """The longest step, in seconds, on which RK4 is stable under friction. Infinite without any.

    Friction is steepest at rest, where it damps motions at the eigenvalues of M⁻¹·∂friction/∂v.

    Args:
        q: (n,) a pose, or (N, n) poses at each of which the step must hold.
    """
    if not arm.has_friction:
        return math.inf
    root = np.sqrt(np.abs(arm.friction_slope(np.zeros(arm.dof))))
    inverse_mass = np.linalg.inv([arm.mass_matrix(pose) for pose in np.atleast_2d(q)])
    return _STABLE / float(np.linalg.eigvalsh(root[:, None] * inverse_mass * root).max())


def substeps(arm: Arm, q: Array, step: float) -> int:
    """Into how many equal parts `step` seconds must be divided to be a `stable_step` at `q`."""
    return max(math.ceil(step / stable_step(arm, q)), 1)
