"""Whether a reference stays within an arm's limits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

QUANTITIES = ("position", "velocity", "torque")
# The speed, in rad/s or m/s, that counts as rest at a reference's end.
AT_REST = 1e-3
# Samples at a time, and for each dynamics call. Those calls hold the interpreter's lock, and a
# controller checks trajectories in a second thread while it ticks.
BLOCK, DYNAMICS_BLOCK = 512, 32


@dataclass(frozen=True, eq=False)
class Bounds:
    """Limits per joint: lowest and highest position, speed and torque."""

    lower: Array
    upper: Array
    velocity: Array
    torque: Array


def check_reference(
    arm: Arm,
    reference: Reference,
    times: Array | None = None,
    bounds: Bounds | None = None,
    origin: float = 0.0,
) -> None:
    """Raise an `InputError` that names the joint, the time and the limit that is passed.

    Args:
        times: Where to look. By default everywhere, inside every piece, and then the reference
            must also end at rest, since the arm stays at its last position.
        bounds: By default the URDF's limits.
        origin: The time from which the message counts.
    """
    if times is None and reference.end is not None:
        speed = np.abs(reference.at(reference.end)[1])
        if not speed.max() <= AT_REST:
            raise InputError(
                f"the reference ends with joint '{arm.joints[speed.argmax()]}' moving at "
                f"{speed.max():.3g} per second, so the arm cannot stop at its last position; "
                "end it at rest"
            )
    limits = _limits(arm, bounds)
    for when, values in _samples(arm, reference, times):
        for quantity, value, (lower, upper) in zip(QUANTITIES, values, limits, strict=True):
            excess = np.maximum(lower - value, value - upper)
            row, joint = np.unravel_index(np.argmax(excess), excess.shape)
            if not excess[row, joint] <= 1e-9:
                raise InputError(
                    f"the reference takes joint '{arm.joints[joint]}' to a {quantity} of "
                    f"{value[row, joint]:.4g} at {when[row] - origin:.3g} s, beyond its limits of "
                    f"{lower[joint]:.4g} to {upper[joint]:.4g}; "
                    "make the reference smaller or slower"
                )


def limit_excess(arm: Arm, reference: Reference, bounds: Bounds | None = None) -> Array:
    """(3, n): how far position, speed and torque pass their limits at worst; negative if inside."""
    lower, upper = _limits(arm, bounds).swapaxes(0, 1)[:, :, None]
    blocks = (np.maximum(lower - x, x - upper).max(axis=1) for _, x in _samples(arm, reference))
    return np.asarray(np.max(list(blocks), axis=0))


def _limits(arm: Arm, bounds: Bounds | None) -> Array:
    """(3, 2, n): the lowest and highest value of each quantity."""
    b = bounds or Bounds(arm.lower_limit, arm.upper_limit, arm.velocity_limit, arm.torque_limit)
    return np.array([(b.lower, b.upper), (-b.velocity, b.velocity), (-b.torque, b.torque)])


def _samples(
    arm: Arm, reference: Reference, times: Array | None = None
) -> Iterator[tuple[Array, Array]]:
    """Blocks of times (N,) and of the quantities (3, N, n) at them."""
    grid = reference.check_times() if times is None else times
    for first in range(0, len(grid), BLOCK):
        when = grid[first : first + BLOCK + 1]
        states = np.array(reference.at(when))
        if times is None and len(peaks := _peak_times(when, states)):
            when, states = np.append(when, peaks), np.hstack([states, reference.at(peaks)])
        for row in range(0, len(when), DYNAMICS_BLOCK):
            q, v, a = states[:, row : row + DYNAMICS_BLOCK]
            a[:] = batch.torques(arm, q, v, a)
        yield when, states


def _peak_times(times: Array, states: Array) -> Array:
    """When a position or a velocity peaks between two samples, and may pass all of the samples."""
    values, slopes, step = states[:2], states[1:], np.diff(times)[:, None]
    before, after = slopes[:, :-1], slopes[:, 1:]
    reach = values[:, :-1] + np.sign(before) * step * np.maximum(np.abs(before), np.abs(after))
    beyond = (reach > values.max(axis=1)[:, None]) | (reach < values.min(axis=1)[:, None])
    turns = (before * after < 0) & beyond
    rows = np.nonzero(turns)[1]
    return np.asarray(times[rows] + step[rows, 0] * before[turns] / (before - after)[turns])
