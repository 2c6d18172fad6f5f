"""A recording or a plan as a reference for the controller."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.limits import AT_REST
from arm_core.model.motion import Motion
from arm_core.model.noise import smooth
from arm_core.model.references import BRAKING_TIME, Spline, stop_along
from arm_core.recordings.recording import read_stretches

SHORTEST_PIECE = 0.01
LONGEST_GAP = 1.0
# Cross-validation suits the positions. Their second derivative needs this many times its penalty.
HEAVIER = 10.0
# A recording never quite rests. One that ends slower than this is slowed to its last position.
CREEP = 0.2


def read_reference(path: Path, arm: Arm) -> Spline:
    """The whole of a bag or CSV file, from time 0."""
    motions = read_stretches(path, arm, use_effort=False).motions
    with within(path):
        return reference_through(*motions)


def reference_through(*motions: Motion) -> Spline:
    """Cubic pieces through the rows of successive motions, from time 0 to their last position.

    Where the velocities are the positions' derivative, as a plan's are, the pieces take both, as
    joint_trajectory_controller would. Otherwise it is the path of least acceleration through the
    positions, with their noise smoothed away.
    """
    _check_joins(motions)
    first = motions[0]
    if len(motions) == 1 and first.velocity is not None and _velocities_fit(first):
        path = Spline(first.time - first.time[0], first.position, first.velocity)
    else:
        path = _through_positions(motions)
    if path.end <= BRAKING_TIME or not AT_REST < np.abs(path.velocity[-1]).max() <= CREEP:
        return path
    return path.then(stop_along(path, path.end - BRAKING_TIME / 2, BRAKING_TIME))


def _velocities_fit(motion: Motion) -> bool:
    """Whether the trapezoidal rule holds, to a tenth of h·Δv.

    Noise misses it by half of that or more, and so do Euler's velocities, half a step off.
    """
    assert motion.velocity is not None
    v = motion.velocity
    miss = np.diff(motion.position, axis=0) / motion.step - (v[:-1] + v[1:]) / 2
    return bool(np.linalg.norm(miss) <= 0.1 * np.linalg.norm(np.diff(v, axis=0)))


def _through_positions(motions: Sequence[Motion]) -> Spline:
    times, positions, speeds = [], [], []
    for motion in motions:
        count = len(motion.time) - 1
        pieces = int(np.clip(count * motion.step / SHORTEST_PIECE + 1e-6, 1, count))
        rows = np.linspace(0, count, pieces + 1).round().astype(int)
        smoothed = smooth(motion.position, HEAVIER)
        times.append(motion.time[rows] - motions[0].time[0])
        positions.append(smoothed[rows])
        # A noisy velocity would put a kick into the first piece.
        exact = np.abs(smoothed - motion.position).max() < 1e-5
        speeds.append(motion.velocity if exact else None)
    time, position = np.concatenate(times), np.vstack(positions)
    ends = [
        "not-a-knot" if velocity is None else (1, velocity[row])
        for velocity, row in ((speeds[0], 0), (speeds[-1], -1))
    ]
    return Spline(time, position, CubicSpline(time, position, bc_type=ends)(time, 1))


def _check_joins(motions: Sequence[Motion]) -> None:
    for before, after in pairwise(motions):
        wait = after.time[0] - before.time[-1]
        speed = max(np.abs(np.diff(m.position, axis=0)).max() / m.step for m in (before, after))
        leap = np.abs(after.position[0] - before.position[-1]).max()
        if not 0 < wait <= LONGEST_GAP or leap > 2 * speed * wait + 0.01:
            raise InputError(
                f"the motion breaks off at {before.time[-1]:g} s, with a jump or a gap of over "
                f"{LONGEST_GAP:g} s; a reference is one unbroken motion, so give only that part"
            )
