"""A stretch of an arm's movement, recorded or planned."""

from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.references import Reference

CHANNELS = ("position", "velocity", "effort")


@dataclass(frozen=True, eq=False)
class Motion:
    """Evenly spaced samples, with a column for each of the task's joints.

    Attributes:
        time: (N,) seconds on the reference's clock.
        position: (N, n), continuous joints unwrapped along time.
        velocity: (N, n), or None if it was not measured.
        effort: (N, n), or None if it was not measured. Row k acts from row k to row k + 1, so the
            last row may be NaN.
        reference: What this motion tracked, if the recording says; otherwise the task's applies.
        label: Where it came from, for messages and reports.
    """

    time: Array
    position: Array
    velocity: Array | None = None
    effort: Array | None = None
    reference: Reference | None = None
    label: str = ""

    @property
    def step(self) -> float:
        """Seconds between rows."""
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)


def checked_motion(motion: Motion, joints: int) -> Motion:
    """The motion, unless it is malformed. One from memory has passed through no reader."""
    shape = len(motion.time), joints
    channels = (c for c in (motion.position, motion.velocity, motion.effort) if c is not None)
    with within(motion.label or "motion"):
        if shape[0] < 2 or any(channel.shape != shape for channel in channels):
            raise InputError(f"give two or more rows, and channels of the shape {shape}")
        even = np.all(np.abs(np.diff(motion.time) - motion.step) < 1e-3 * motion.step)
        if not (even and np.isfinite(motion.position).all()):
            raise InputError("give evenly rising times and finite positions, or a CSV file")
    return motion
