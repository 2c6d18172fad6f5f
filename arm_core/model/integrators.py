"""One step of the arm under a torque that is held over the step."""

import math
from collections.abc import Callable

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

INTEGRATORS = ("rk4", "euler", "semi_implicit_euler")

Dynamics = Callable[[Array, Array, Array], Array]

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


def advance(
    acceleration: Dynamics, q: Array, v: Array, u: Array, step: float, integrator: str = "rk4"
) -> tuple[Array, Array]:
    """Return position and velocity `step` seconds later.

    Args:
        acceleration: `Arm.acceleration` for one state, or `batch.accelerations` bound to an arm
            for rows of states.
    """
    a1 = acceleration(q, v, u)
    if integrator == "euler":
        return q + step * v, v + step * a1
    if integrator == "semi_implicit_euler":
        return q + step * (v + step * a1), v + step * a1
    half = step / 2
    v2 = v + half * a1
    a2 = acceleration(q + half * v, v2, u)
    v3 = v + half * a2
    a3 = acceleration(q + half * v2, v3, u)
    v4 = v + step * a3
    a4 = acceleration(q + step * v3, v4, u)
    return q + step / 6 * (v + 2 * (v2 + v3) + v4), v + step / 6 * (a1 + 2 * (a2 + a3) + a4)
