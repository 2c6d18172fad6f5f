"""Thin a fast recording towards 100 Hz, as far as that cannot change what it says.

A thinned step keeps the mean of its torques and their slope, which is right to high order while
the torque is nearly linear within the step. It is not in the first milliseconds of a light wrist.
"""

import math
from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.model.noise import noise_level, smooth
from arm_core.model.task import Task

THINNED_STEP = 0.01
_FEWEST_STEPS, _NOISY_STEPS, _CLEAN_STEPS = 50, 300, 2500
_CLEAN = 1e-7  # rad or m of noise
_STRAIGHT = 3e-3  # of a torque's range
_TRANSIENT_STEPS = 4


@dataclass(frozen=True)
class Thinning:
    """Which rows of a motion to use.

    Attributes:
        factor: Rows to a step.
        start: The first row. A transient that the steps may not resolve is left out.
    """

    factor: int = 1
    start: int = 0


def choose_thinning(task: Task, motion: Motion) -> Thinning:
    """Discrete-time data is never thinned, nor is friction made too stiff for RK4."""
    rows, stiffness = len(motion.time), task.arm.friction_rate(motion.position[0])
    step = THINNED_STEP / max(1.0, 2 * THINNED_STEP * stiffness)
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
