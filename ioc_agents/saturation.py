"""Where torques stood at a limit: the URDF's, or a lower one that shows as a plateau."""

import numpy as np
from numpy.typing import NDArray

from arm_model.arm import Arm
from arm_model.arrays import Array
from ioc_agents.signals import noise_level

Mask = NDArray[np.bool_]

_FLAT = 1e-6  # of the largest torque: what a solver's tolerance leaves of a flat plateau
_SMOOTHING_ERROR = 0.15  # of the limit: how far a torque derived from positions may overshoot


def find_saturation(arm: Arm, rows: Array, measured: Mask) -> tuple[Mask, Array]:
    """Examine rows of [q, v, u], of whose torques those in `measured` (n,) come from a sensor.

    Returns:
        (L, n), the torques that plainly stand at a limit; and (2, n), the lower and upper limits
        that noise hides, and that the fit must therefore respect. Those are infinite otherwise.
    """
    _, v, u = np.hsplit(rows, 3)
    u, speed = u[:-1], np.abs(v[1:])
    moving = speed > 0.02 * speed.max(axis=0)
    noise = noise_level(u)
    saturated, limits = np.zeros(u.shape, bool), np.empty((2, arm.dof))
    for joint, stated in enumerate(arm.torque_limit):
        margin = 5 * noise[joint] if measured[joint] else _SMOOTHING_ERROR * stated
        for side, sign in enumerate((-1, 1)):
            torque = sign * u[:, joint]
            flat = _flat_top(torque, stated, moving[:, joint])
            limit = _noisy_top(torque, noise[joint]) if measured[joint] else np.inf
            if np.isinf(limit) and np.sum(torque > stated + margin) < 3 - 2 * measured[joint]:
                limit = stated
            if flat.any() and flat.sum() >= np.sum(torque >= limit - margin) / 2:
                limit = np.inf
            saturated[:, joint] |= flat
            limits[side, joint] = sign * limit
    return saturated, limits


def _flat_top(torque: Array, stated: float, moving: Mask) -> Mask:
    """The samples at a noise-free limit. A torque that merely holds the arm still is at none."""
    tolerance = _FLAT * np.abs(torque).max()
    top: Mask = torque >= torque.max() - tolerance
    if abs(torque.max() - stated) <= tolerance or (top[:-1] & top[1:] & moving[1:]).any():
        return (torque >= torque.max() - 100 * tolerance) & ~top.all()
    return np.zeros_like(top)


def _noisy_top(torque: Array, noise: float) -> float:
    """The level of a plateau that ends in a corner, where a smooth peak would end in a parabola."""
    peak = int(np.argmax(torque))
    lower = np.flatnonzero(torque < torque[peak] - 6 * noise)
    start, end = lower[lower < peak].max(initial=-1) + 1, lower[lower > peak].min(initial=peak)
    if end - start < 3 or end == peak:
        return np.inf
    level = float(np.median(torque[start:end]))
    beyond = torque[end : end + (end - start) // 2 + 1]
    return level if level - beyond.min() > 40 * noise else np.inf
