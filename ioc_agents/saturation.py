"""Where torques stood at a limit: the URDF's, or a lower one that shows as a plateau."""

from collections.abc import Sequence

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.noise import noise_level

_SIDES = np.array([-1.0, 1.0])
_FLAT = 1e-6  # of the largest torque: what a solver's tolerance leaves of a flat plateau
_TOLERANCES = 0.1 / 2.0 ** np.arange(17)  # of the torque's range
_CORNER = 8.0  # a parabola falls by about four times its top's height within half its width
_OVERSHOOT = 1.25  # how far torques derived from positions may pass a limit that they obey


def find_levels(arm: Arm, motions: Sequence[Motion]) -> Array:
    """Every level (k, 2, n) that may be a limit on −u and on u. Those not found are infinite."""
    levels = np.full((len(motions) + 1, 2, arm.dof), np.inf)
    levels[-1] = arm.torque_limit
    for level, motion in zip(levels, motions, strict=False):
        if motion.effort is not None:
            for side, joint in np.ndindex(level.shape):
                torque = _SIDES[side] * motion.effort[:-1, joint]
                level[side, joint] = _plateau(torque, motion.position[:, joint])
    return levels


def measured_saturation(effort: Array, levels: Array) -> tuple[Mask, Array]:
    """Match a motion's torques (L, n) with the levels that they reach and do not pass.

    Returns:
        The torques that plainly stand at a limit; and the lower and upper limits (2, n) that noise
        hides, which the fit must therefore respect. The others are infinite.
    """
    signed = _SIDES[:, None, None] * effort
    top, flat = signed.max(axis=1), _FLAT * np.abs(effort).max(axis=0)
    gaps = np.abs(levels - top)
    reached = np.take_along_axis(levels, gaps.argmin(axis=0)[None], axis=0)[0]
    plain = gaps.min(axis=0) <= flat
    saturated = (plain[:, None] & (signed >= (top - 100 * flat)[:, None])).any(axis=0)
    hidden = ~plain & (gaps.min(axis=0) <= 5 * noise_level(effort))
    return saturated, _SIDES[:, None] * np.where(hidden, reached, np.inf)


def obeyed_limits(arm: Arm, derived: Array) -> Array:
    """The URDF's limits (2, n), but for those that torques derived from positions clearly pass."""
    window = len(derived) // 10 + 1
    sums = np.cumsum(np.pad(derived, ((1, 0), (0, 0))), axis=0)
    lasting = np.abs(sums[window:] - sums[:-window]).max(axis=0) / window
    limit = arm.torque_limit
    return _SIDES[:, None] * np.where(lasting > _OVERSHOOT * limit, np.inf, limit)


def _plateau(torque: Array, position: Array) -> float:
    """The level of a top that is flat but for noise and ends in a corner, or infinity."""
    top, largest = torque.max(), np.abs(torque).max()
    if not top > largest / 2:
        return np.inf
    tolerances = _TOLERANCES * np.ptp(torque)
    for tolerance in tolerances[np.sum(torque >= top - tolerances[:, None], axis=1) > 1]:
        edges = np.flatnonzero(np.diff(torque >= top - tolerance, prepend=False, append=False))
        start, end = edges.reshape(-1, 2)[np.argmax(edges[1::2] - edges[::2])]
        run, width = torque[start:end], end - start
        exact = np.ptp(run) <= _FLAT * largest
        # Under noise only the way out counts: the way in looks like any torque that settles.
        around = torque[max(start - exact * (width // 2 + 1), 0) : end + width // 2 + 1]
        if width < 2 or top - around.min() <= _CORNER * tolerance:
            continue
        noisy = width > 3 and np.median(np.abs(np.diff(run, 2))) > 0.15 * np.ptp(run)
        middle = position[start + width // 4 : end - width // 4]
        holding_still = width > 8 and abs(middle[-1] - middle[0]) <= 0.01 * np.ptp(position)
        if (exact or noisy) and not holding_still:
            return float(np.median(run))
    return np.inf
