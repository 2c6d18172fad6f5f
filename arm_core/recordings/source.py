"""What bags and CSV files both give: topics, joint states before any cleaning, and notes."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.motion import CHANNELS

JOINT_STATE = "sensor_msgs/msg/JointState"
TRACKING = "arm_learning/msg/Tracking"
# The key under which our recorder leaves, in metadata.yaml, what it knows to be missing.
LOSSES_KEY = "arm_learning_losses"
# Samples times joints of one topic or file: eight hours of seven joints at 1 kHz.
MAX_JOINT_SAMPLES = 200_000_000


class Notes:
    """What was wrong with a recording, and what was done. A sentence that recurs stands once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, sentence: str, count: int = 1) -> None:
        """Note `sentence` unless `count` is zero; the total takes the place of `{count}`."""
        if count:
            self._counts[sentence] += int(count)

    def __iter__(self) -> Iterator[str]:
        return (text.replace("{count}", str(count)) for text, count in self._counts.items())


@dataclass(frozen=True, eq=False)
class JointLog:
    """Rows in the order of the file. They may be uneven, repeated or hold NaN.

    Attributes:
        time: (N,) seconds, as stamped.
        position: (N, joints).
        velocity: (N, joints), or None if the recording has none; `effort` likewise.
        received: (N,) seconds at which the recorder got each row, if the recording says.
        units: The unit of each (channel, joint) for which the recording names one.
    """

    joints: tuple[str, ...]
    time: Array
    position: Array
    velocity: Array | None = None
    effort: Array | None = None
    received: Array | None = None
    units: Mapping[tuple[str, str], str] = field(default_factory=dict)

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


@dataclass
class Topic:
    """A message type, spelt as in ROS 2, and how many messages a recording has of it."""

    type: str
    messages: int = 0


class Source(ABC):
    """An open recording.

    Attributes:
        duration: Seconds from its first message to its last.
    """

    topics: dict[str, Topic]
    duration: float

    @abstractmethod
    def joint_logs(self, topic: str, joints: Sequence[str] = ()) -> list[JointLog]:
        """A topic's joint states, with a log for each publisher that can be told apart.

        Given `joints`, the others may be left out.
        """

    @abstractmethod
    def joint_counts(self, topic: str, enough: Sequence[str] = ()) -> dict[str, int]:
        """How often each joint is not NaN, in a topic's first messages or until `enough` show."""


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
