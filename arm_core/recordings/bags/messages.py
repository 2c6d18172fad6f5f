"""The two message types that we read, gathered into arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import CHANNELS
from arm_core.recordings.bags.layout import Definition, decode
from arm_core.recordings.bags.storage import Block
from arm_core.recordings.joint_log import check_size
from arm_core.recordings.notes import Notes
from arm_core.recordings.source import JOINT_STATE, TRACKING
from arm_core.recordings.tracking import VECTORS

_STAMP = (("sec", "i4"), ("nanosec", "u4"))
_JOINT_STATE = (*_STAMP, ("frame", "string"), ("name", "names"), *((c, "f8[]") for c in CHANNELS))
_TRACKING = (
    *_STAMP,
    ("tick", "u8"),
    ("time", "f8"),
    ("demonstration", "u4"),
    *((name, "f8[]") for name in VECTORS),
    ("name", "names"),
)
# By type, and by whether the bag is of ROS 1.
DEFINITIONS: dict[tuple[str, bool], Definition] = {
    (JOINT_STATE, False): _JOINT_STATE,
    (JOINT_STATE, True): (("seq", "u4"), *_JOINT_STATE),
    (TRACKING, False): _TRACKING,
}


@dataclass(eq=False)
class Stream:
    """The messages that have the same joints and the same arrays filled.

    Attributes:
        values: For each field a row per message; also `stamp` and `received`, in seconds.
    """

    joints: tuple[str, ...]
    values: dict[str, Array] = field(default_factory=dict)
    length: int = 0

    def append(self, rows: dict[str, Any], expected: int) -> None:
        """Add rows. The arrays grow in place, towards the `expected` number of messages."""
        end = self.length + len(rows["stamp"])
        check_size(end * len(self.joints))
        for name, new in rows.items():
            array = self.values.setdefault(name, np.empty((0, *new.shape[1:])))
            if end > len(array):
                array.resize((max(end, min(2 * end, expected)), *new.shape[1:]), refcheck=False)
            array[self.length : end] = new
        self.length = end

    def trim(self) -> None:
        """Give back the room that was not needed."""
        for array in self.values.values():
            array.resize((self.length, *array.shape[1:]), refcheck=False)


def read_streams(
    blocks: Iterable[tuple[Block, bool]],
    kind: str,
    expected: int,
    joints: Sequence[str],
    notes: Notes,
) -> list[Stream]:
    """Decode blocks, each with whether it is of ROS 1. Given `joints`, keep only those."""
    streams: dict[Any, Stream] = {}
    for block, ros1 in blocks:
        found: dict[Stream, list[tuple[Any, dict[str, Any]]]] = {}
        for layout, which, numbers in decode(block, DEFINITIONS[kind, ros1], ros1):
            if layout is None or len(set(layout.names)) < len(layout.names):
                notes.add(f"messages that are no valid {kind} left out: {{count}}", len(which))
                continue
            names = layout.names
            arrays = [n for n in numbers.dtype.names if numbers.dtype[n].shape == (len(names),)]
            kept = tuple(joint for joint in joints or names if joint in names)
            stream = streams.setdefault((frozenset(names), *arrays), Stream(kept))
            columns = [names.index(joint) for joint in stream.joints]
            rows = {name: numbers[name][:, columns] for name in arrays}
            if kind == TRACKING:
                rows |= {name: numbers[name] for name in ("tick", "time", "demonstration")}
            rows["stamp"] = numbers["sec"] + numbers["nanosec"] / 1e9
            rows["received"] = block.received[which] / 1e9
            found.setdefault(stream, []).append((which, rows))
        for stream, parts in found.items():
            stream.append(_in_file_order(parts), expected)
    for stream in streams.values():
        stream.trim()
    return list(streams.values())


def _in_file_order(parts: list[tuple[Any, dict[str, Any]]]) -> dict[str, Any]:
    """Merge the rows of messages that list the same joints in different orders."""
    if len(parts) == 1:
        return parts[0][1]
    order = np.argsort(np.concatenate([which for which, _ in parts]))
    return {name: np.concatenate([rows[name] for _, rows in parts])[order] for name in parts[0][1]}
