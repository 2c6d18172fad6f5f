"""A recording or a plan as a reference for the controller."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.noise import smooth
from arm_core.model.references import Waypoints
from arm_core.recordings.notes import Notes
from arm_core.recordings.opening import choose_topic, open_recording
from arm_core.recordings.topic_reading import TopicReading

SHORTEST_PIECE = 0.01
LONGEST_GAP = 1.0
# Cross-validation suits the positions. Their second derivative needs this many times its penalty.
HEAVIER = 10.0

_log = logging.getLogger(__name__)


def read_reference(path: Path, arm: Arm) -> Waypoints:
    """The whole of a bag or CSV file, smoothed, from time 0."""
    notes = Notes()
    with open_recording(path, notes, arm.joints) as source:
        topic = choose_topic(source, arm.joints, None, notes)
        reference = reference_through(
            *TopicReading(source, topic, arm.joints, notes, arm).stretches
        )
    for note in notes:
        _log.warning("%s: %s", path, note)
    return reference


def reference_through(*motions: Motion) -> Waypoints:
    """The path of least acceleration through the positions of successive motions, from time 0.

    Noise is smoothed away first. Velocities count only at the two ends, since those of an Euler
    plan run half a step ahead of its positions.
    """
    _check_joins(motions)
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
    spline = CubicSpline(time, position, bc_type=ends)
    return Waypoints(time, position, spline(time, 1), spline(time, 2))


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
