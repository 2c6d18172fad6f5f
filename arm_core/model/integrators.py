"""One step of the arm under a torque that is held over the step."""

from collections.abc import Callable

from arm_core.arrays import Array

INTEGRATORS = ("rk4", "euler", "semi_implicit_euler")

Dynamics = Callable[[Array, Array, Array], Array]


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
