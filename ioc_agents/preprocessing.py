"""What a recorded motion needs before a fit: fewer rows, its missing channels, its torque limits.

A fast recording is thinned towards 100 Hz, as far as that cannot change what it says. A thinned
step keeps the mean of its torques and their slope, which is right to high order while the torque
is nearly linear within the step. It is not in the first milliseconds of a light wrist.

Channels that were not measured are filled in. They start the fit, and never bias its end.

A torque stands at a limit if that is the URDF's, or a lower one that shows as a plateau.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.integrators import stable_step
from arm_core.model.motion import CHANNELS, Motion
from arm_core.model.noise import noise_level, smooth
from arm_core.model.task import Task

THINNED_STEP = 0.01
_FEWEST_STEPS, _NOISY_STEPS, _CLEAN_STEPS = 50, 300, 2500
_CLEAN = 1e-7  # rad or m of noise
_STRAIGHT = 3e-3  # of a torque's range
_TRANSIENT_STEPS = 4
_RECOVERY, _SHORTEST_STRETCH = 0.15, 0.15  # seconds


@dataclass(frozen=True)
class Thinning:
    """Which rows of a motion to use.

    Attributes:
        factor: Rows to a step.
        start: The first row. A transient that the steps may not resolve is left out.
    """

    factor: int = 1
    start: int = 0


def has_stiction(task: Task) -> bool:
    """Whether the arm sticks. A model that is declared exact has just the friction it states."""
    return bool(task.arm.sticks and task.uncertainty)


def sliding_stretches(task: Task, motion: Motion) -> list[Motion]:
    """The stretches in which no joint sticks, on an arm with stiction; otherwise none.

    A joint that comes to rest takes whatever torque holds it, which no friction curve describes.
    Since a segment may start and end anywhere, the time around that can simply be left out.
    """
    arm = task.arm
    if not has_stiction(task):
        return []
    speeds = [np.gradient(smooth(motion.position), motion.step, axis=0)]
    if motion.reference or len(task.references) == 1:
        target = (motion.reference or task.reference).at(motion.time)[1]
        speeds.append(np.where(target.any(axis=0), target, np.inf))
    creeping = np.abs(speeds)[..., arm.dry_friction > 0] < 2.5 * arm.friction_velocity
    slow = np.asarray(creeping.any(axis=(0, 2)))
    slow[0] = True  # a return starts with a jump in the torque, which drives take time to follow
    near = round(_RECOVERY / motion.step)
    clear = np.convolve(slow, np.ones(2 * near + 1))[near:][: len(slow)] == 0
    edges = np.flatnonzero(np.diff(clear, append=False, prepend=False))
    stretches = []
    for start, stop in edges.reshape(-1, 2):
        if (stop - start) * motion.step >= _SHORTEST_STRETCH:
            parts = {name: getattr(motion, name) for name in ("time", *CHANNELS)}
            cut: dict[str, Any] = {
                name: None if x is None else x[start:stop] for name, x in parts.items()
            }
            stretches.append(replace(motion, **cut))
    return stretches


def choose_thinning(task: Task, motion: Motion, sliding: bool = False) -> Thinning:
    """Discrete-time data is never thinned, nor is friction made too stiff for RK4.

    Args:
        sliding: Whether all joints keep moving, so that dry friction is constant.
    """
    rows = len(motion.time)
    arm = task.arm.with_parameters(dry_friction=0 * task.arm.damping) if sliding else task.arm
    step = min(THINNED_STEP, stable_step(arm, motion.position[0]) / 4)
    factor = min(int(step / motion.step + 0.01), rows // _FEWEST_STEPS)
    if task.integrator != "rk4" or factor < 2:
        return Thinning()
    clean = noise_level(motion.position).max() < _CLEAN
    if clean and motion.effort is not None and _is_straight(motion.effort[:-1], factor):
        return Thinning(factor)
    factor = min(factor, math.ceil(rows / _CLEAN_STEPS) if clean else rows // _NOISY_STEPS)
    return Thinning(factor, factor * _TRANSIENT_STEPS) if factor > 1 else Thinning()


def ramps(blocks: Array, means: Array) -> Array:
    """How much the torque rises within each step, (L, n).

    That is the slope of the straight line with the first moment of the step's torques. Where noise
    drowns it, or no torque was measured, the slope from step to step stands in.

    Args:
        blocks: (L, factor, n), the measured torques or NaN.
        means: (L, n), each step's torque, measured or derived.
    """
    factor = blocks.shape[1]
    if factor == 1:
        return np.zeros_like(means)
    trend = np.gradient(smooth(means), axis=0, edge_order=2) * (1 - 1 / factor**2)
    moments = 12 / factor**2 * (np.arange(factor) - (factor - 1) / 2) @ blocks
    detail = np.nan_to_num(moments - trend)
    return trend + detail * (detail.std(axis=0) > 1.3 * noise_level(detail))


def _is_straight(effort: Array, factor: int) -> bool:
    bend = np.abs(effort[2 * factor :] - 2 * effort[factor:-factor] + effort[: -2 * factor]) / 8
    return bool(np.all(bend.max(axis=0) <= _STRAIGHT * np.ptp(effort, axis=0)))


def complete(task: Task, measured: Array, step: float) -> Array:
    """Rows of [q, v, u] with whatever is NaN filled in, as the task's integrator would have it."""
    q, v, u = np.hsplit(measured.copy(), 3)
    if np.isnan(v).any():
        q = smooth(q)
        v = np.where(np.isnan(v), _velocity(q, step, task.integrator), v)
    elif np.isnan(u[:-1]).any():
        v = smooth(v)
    if np.isnan(u[:-1]).any():
        place = 0.5 if task.integrator == "rk4" else 0.0
        state = (x[:-1] + place * np.diff(x, axis=0) for x in (q, v))
        needed = batch.torques(task.arm, *state, np.diff(v, axis=0) / step)  # type: ignore[call-arg]
        u[:-1] = np.where(np.isnan(u[:-1]), needed, u[:-1])
    u[-1] = u[-2]
    return np.hstack([q, v, u])


def _velocity(q: Array, step: float, integrator: str) -> Array:
    if integrator == "rk4" or len(q) < 4:
        return np.gradient(q, step, axis=0, edge_order=min(2, len(q) - 1))  # type: ignore[call-overload]
    slopes = np.diff(q, axis=0) / step
    if integrator == "euler":
        return np.vstack([slopes, 2 * slopes[-1] - slopes[-2]])
    return np.vstack([2 * slopes[0] - slopes[1], slopes])


_SIDES = np.array([-1.0, 1.0])
_FLAT = 1e-6  # of the largest torque: what a solver's tolerance leaves of a flat plateau
_TOLERANCES = 0.1 / 2.0 ** np.arange(17)  # of the torque's range
_CORNER = 8.0  # a parabola falls by about four times its top's height within half its width
_OVERSHOOT = 1.25  # how far torques derived from positions may pass a limit that they obey


def find_levels(task: Task, motions: Sequence[Motion]) -> Array:
    """Every level (k, 2, n) that may be a limit on −u and on u. Those not found are infinite."""
    arm = task.arm
    # Under filtered noise, the top of any peak looks flat for a few rows.
    shortest = 16 if task.uncertainty else 4
    levels = np.full((len(motions) + 1, 2, arm.dof), np.inf)
    levels[-1] = arm.torque_limit
    for level, motion in zip(levels, motions, strict=False):
        if motion.effort is not None:
            for side, joint in np.ndindex(level.shape):
                torque = _SIDES[side] * motion.effort[:-1, joint]
                level[side, joint] = _plateau(torque, motion.position[:, joint], shortest)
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


def _plateau(torque: Array, position: Array, shortest: int) -> float:
    """The level of a top that is flat but for noise and ends in a corner, or infinity.

    Args:
        shortest: The rows that a noisy one must last, unless its corner is very sharp.
    """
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
        long = width >= shortest or (width > 3 and top - around.min() > _CORNER**2 * tolerance)
        noisy = long and np.median(np.abs(np.diff(run, 2))) > 0.15 * np.ptp(run)
        middle = position[start + width // 4 : end - width // 4]
        holding_still = width > 8 and abs(middle[-1] - middle[0]) <= 0.01 * np.ptp(position)
        if (exact or noisy) and not holding_still:
            return float(np.median(run))
    return np.inf
