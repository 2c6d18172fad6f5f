"""A recording or a plan as a reference for the controller."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.limits import AT_REST
from arm_core.model.motion import Motion
from arm_core.model.noise import smooth
from arm_core.model.references import BRAKING_TIME, OVERSHOOT, Spline, stop_along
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
    if len(motions) > 1 or (v := first.velocity) is None:
        path = _through_positions(motions)
    elif _velocities_fit(first, (v[:-1] + v[1:]) / 2, 0.1):
        path = Spline(first.time - first.time[0], first.position, v)
    else:
        path = _without_ringing(_through_positions(motions), first)
        if not v[-1].any() and np.abs(path.velocity[-1]).max() > CREEP:  # a plan of few rows
            path = Spline(first.time - first.time[0], first.position, v)
    if path.end <= BRAKING_TIME or not AT_REST < np.abs(path.velocity[-1]).max() <= CREEP:
        return path
    return path.then(stop_along(path, path.end - BRAKING_TIME / 2, BRAKING_TIME))


def _velocities_fit(motion: Motion, mean_velocity: Array, share: float) -> bool:
    """Whether each step's mean velocity is the given one, to that share of its change.

    Noise misses the trapezoidal rule by half of the change or more, and so do Euler's steps.
    """
    assert motion.velocity is not None
    miss = np.diff(motion.position, axis=0) / motion.step - mean_velocity
    return bool(np.linalg.norm(miss) <= share * np.linalg.norm(np.diff(motion.velocity, axis=0)))


def _without_ringing(path: Spline, motion: Motion) -> Spline:
    """`path`, unless it swings past the rows of an Euler plan, as it does where they meet a limit.

    Then it is the quadratic B-spline of the rows, which has just the plan's velocities and
    accelerations. It keeps within the rows' range, and passes each at a distance of a·h²/8.
    """
    time, q, v, h = motion.time - motion.time[0], motion.position, motion.velocity, motion.step
    assert v is not None
    explicit = _velocities_fit(motion, v[:-1], 1e-4)
    if v[-1].any() or not (explicit or _velocities_fit(motion, v[1:], 1e-4)):
        return path
    rows, between = np.array([q, v]), np.array(path.at(path.check_times())[:2])
    swing = np.maximum(
        between.max(axis=1) - rows.max(axis=1), rows.min(axis=1) - between.min(axis=1)
    )
    if swing[0].max() < OVERSHOOT and (swing[1] <= 0.005 * np.abs(v).max(axis=0) + AT_REST).all():
        return path
    if explicit:
        return Spline(np.r_[0, time + h / 2], np.r_[q[:1], q + h / 2 * v], np.r_[v[:1], v])
    return Spline(time, q - h / 2 * v, v)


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
