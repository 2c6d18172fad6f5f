"""Joint states as a recording has them, before any cleaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.motion import CHANNELS

DEGREE = np.pi / 180
# Samples times joints of one topic or file: eight hours of seven joints at 1 kHz.
MAX_JOINT_SAMPLES = 200_000_000


@dataclass(frozen=True, eq=False)
class JointLog:
    """Rows in the order of the file. They may be uneven, repeated or hold NaN.

    Attributes:
        time: (N,) seconds, as stamped.
        position: (N, joints).
        velocity: (N, joints), or None if the recording has none; `effort` likewise.
        received: (N,) seconds at which the recorder got each row, if the recording says.
        unit_stated: Whether the recording names the unit of its angles.
    """

    joints: tuple[str, ...]
    time: Array
    position: Array
    velocity: Array | None = None
    effort: Array | None = None
    received: Array | None = None
    unit_stated: bool = False

    def __len__(self) -> int:
        return len(self.time)

    @property
    def step(self) -> float:
        """The mean number of seconds between rows."""
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    def channels(self) -> dict[str, Array]:
        """Position, and velocity and effort where they are present."""
        return {name: values for name in CHANNELS if (values := getattr(self, name)) is not None}

    def rows(self, index: Any) -> "JointLog":
        """The rows that a slice, a mask or a list of numbers picks."""
        return self._changed(lambda values: values[index], ("time", "received", *CHANNELS))

    def without(self, unwanted: Mask) -> "JointLog":
        """All rows but those in a mask; an empty mask costs no copy."""
        return self.rows(~unwanted) if unwanted.any() else self

    def columns(self, joints: Sequence[str]) -> "JointLog":
        """These joints, in this order."""
        if tuple(joints) == self.joints:
            return self
        index = [self.joints.index(joint) for joint in joints]
        picked = self._changed(lambda values: values.take(index, axis=1), CHANNELS)
        return replace(picked, joints=tuple(joints))

    def _changed(self, change: Callable[[Array], Array], fields: Sequence[str]) -> "JointLog":
        present = {name: getattr(self, name) for name in fields}
        changed: dict[str, Any] = {k: change(v) for k, v in present.items() if v is not None}
        return replace(self, **changed)


def check_size(joint_samples: int) -> None:
    """Refuse a recording that would not fit in memory."""
    if joint_samples > MAX_JOINT_SAMPLES:
        raise InputError(
            f"over the limit of {MAX_JOINT_SAMPLES:,} samples times joints; "
            "give it in parts, such as the single files of a split bag"
        )


def any_in_row(mask: Mask) -> Mask:
    """`mask.any(axis=1)`, ten times faster where few entries are set."""
    rows = np.zeros(len(mask), dtype=bool)
    rows[np.flatnonzero(mask) // mask.shape[1]] = True
    return rows


def slices(length: int, starts: Any) -> list[slice]:
    """Split `length` rows so that a new piece begins at each of `starts`."""
    edges = np.unique(np.concatenate([[0, length], starts]).astype(int)).tolist()
    return [slice(first, last) for first, last in pairwise(edges)]


def runs(mask: Any) -> list[slice]:
    """Each unbroken run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(first, last) for first, last in edges.reshape(-1, 2).tolist()]
