"""Leaving out the samples at which a joint is held to its speed or position limit."""

from collections.abc import Sequence

import numpy as np

from arm_core.arrays import Mask
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.recordings.cleaning.signals import sure_noise
from arm_core.recordings.joint_log import runs
from arm_core.recordings.notes import Notes
from arm_core.recordings.ranges import clip

# As shares of a limit: how near to it a speed is at it, and the most noise that lets this be seen.
# A plan stays 1% under its limits.
NEAR, MOST_NOISE = 0.02, 0.01
# How near to a position limit a joint is at it, in rad or m. A plan stays 0.005 away.
TOUCHING = 0.006


def cut_at_limits(motions: Sequence[Motion], arm: Arm, notes: Notes) -> list[Motion]:
    """The pieces in which no joint is at its limit. There the cost alone shapes the motion."""
    pieces = []
    for motion in motions:
        held, stopped = _at_top_speed(motion, arm), _at_a_stop(motion, arm)
        notes.add("samples with a joint at its speed limit left out: {count}", held.sum())
        notes.add("samples with a joint at its position limit left out: {count}", stopped.sum())
        pieces += [clip(motion, rows) for rows in runs(~(held | stopped))]
    return [piece for piece in pieces if len(piece.time) > 1] or list(motions)


def _at_top_speed(motion: Motion, arm: Arm) -> Mask:
    """A joint that passes its limit does not obey it, and so is never held."""
    velocity = motion.velocity
    if velocity is None:
        velocity = np.diff(motion.position, axis=0)
        velocity /= motion.step
    noise = sure_noise(velocity) / arm.velocity_limit
    tolerance = NEAR + 5 * noise
    top = np.maximum(velocity.max(axis=0), -velocity.min(axis=0)) / arm.velocity_limit
    reached = (np.abs(top - 1) <= tolerance) & (noise < MOST_NOISE)
    least = (1 - tolerance[reached]) * arm.velocity_limit[reached]
    held = np.asarray((np.abs(velocity[:, reached]) >= least).any(axis=1))
    # One more row on each side, where the limit may have been met between samples.
    width = 3 + len(motion.time) - len(held)
    return np.convolve(held, np.ones(width))[1:-1] > 0


def _at_a_stop(motion: Motion, arm: Arm) -> Mask:
    """Only in mid-motion: an arm may well start or settle at a limit that does not hinder it."""
    stopped = np.zeros(len(motion.time), dtype=bool)
    for position, low, high in zip(
        motion.position.T, arm.lower_limit, arm.upper_limit, strict=True
    ):
        if abs(min(position.min() - low, high - position.max())) <= TOUCHING:
            for rows in runs(np.minimum(position - low, high - position) <= TOUCHING):
                stopped[rows] |= rows.start > 0 and rows.stop < len(position)
    return stopped
