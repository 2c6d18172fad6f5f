"""A stretch of an arm's movement, recorded or planned."""

from dataclasses import dataclass

from arm_core.arrays import Array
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
