"""Decoding `JointState` and `Tracking` messages by the thousand, into arrays.

Messages with the same names and array lengths have every number at the same place. So one message
is parsed, and numpy takes the numbers out of all that match it.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from arm_core import tracking_message
from arm_core.arrays import Array
from arm_core.model.motion import CHANNELS
from arm_core.recordings.source import JOINT_STATE, TRACKING, Notes, check_size

# A message's fields in order. A type is a numpy code, "f8[]", "string" or "names" (string[]).
Definition = Sequence[tuple[str, str]]
# Enough to spread the cost of parsing, and few enough if each has a layout of its own.
BATCH = 2048
SMALL_BLOCK_BYTES = 2**18
# Serialisers leave spare bytes at the end, some for each empty array.
MOST_PADDING = 32

_STAMP = (("sec", "i4"), ("nanosec", "u4"))
_JOINT_STATE = (*_STAMP, ("frame", "string"), ("name", "names"), *((c, "f8[]") for c in CHANNELS))
# By type, and by whether the bag is of ROS 1.
DEFINITIONS: dict[tuple[str, bool], Definition] = {
    (JOINT_STATE, False): _JOINT_STATE,
    (JOINT_STATE, True): (("seq", "u4"), *_JOINT_STATE),
    (TRACKING, False): tracking_message.DEFINITION,
}


@dataclass(frozen=True, eq=False)
class Block:
    """Serialised messages of one topic, where they lie in a buffer.

    Attributes:
        received: Nanoseconds at which each was recorded.
    """

    buffer: bytes
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]
    received: NDArray[np.int64]

    @classmethod
    def of(cls, messages: Sequence[bytes], received: Sequence[int] | NDArray[np.int64]) -> "Block":
        """Put separate messages into one buffer."""
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        return cls(
            b"".join(messages), np.cumsum(sizes) - sizes, sizes, np.array(received, np.int64)
        )

    def messages(self) -> list[bytes]:
        """Each message's bytes."""
        spans = zip(self.offsets.tolist(), (self.offsets + self.sizes).tolist(), strict=True)
        return [self.buffer[start:end] for start, end in spans]

    def message(self, index: int) -> bytes:
        """One message's bytes."""
        return self.buffer[self.offsets[index] : self.offsets[index] + self.sizes[index]]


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


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a message's numbers are.

    Attributes:
        names: Its string array.
        numbers: A structured type that spans the message.
        structure: The places of the bytes that decide the layout; padding is not among them.
    """

    names: tuple[str, ...]
    numbers: np.dtype[Any]
    structure: list[int]


def decode(
    block: Block, definition: Definition, ros1: bool
) -> Iterator[tuple[Layout | None, Any, Any]]:
    """For each layout in a block: the layout, which messages have it, and their numbers.

    Messages that do not fit the definition come with the layout None.
    """
    buffer = np.frombuffer(block.buffer, np.uint8)
    left = np.arange(len(block.offsets))
    while left.size:
        size = int(block.sizes[left[0]])
        alike = np.flatnonzero(block.sizes[left] == size)
        try:
            layout = _Parser(block.message(left[0]), ros1).parse(definition)
        except (struct.error, ValueError):
            yield None, left[:1], None
            left = left[1:]
            continue
        messages = sliding_window_view(buffer, size)[block.offsets[left[alike]]]
        structure = messages.take(layout.structure, axis=1)
        differs = structure != structure[0]
        if differs.any():
            same = ~differs.any(axis=1)
            alike, messages = alike[same], messages[same]
        yield layout, left[alike], messages.view(layout.numbers)[:, 0]
        left = np.delete(left, alike)


def batches(blocks: Iterable[Block]) -> Iterator[Block]:
    """The same messages in blocks of about `BATCH`: large blocks split, and small ones merged."""
    messages: list[bytes] = []
    received: list[int] = []
    for block in blocks:
        small = len(block.offsets) < BATCH // 4 and block.sizes.sum() < SMALL_BLOCK_BYTES
        if small:
            messages += block.messages()
            received += block.received.tolist()
        if messages and (not small or len(messages) >= BATCH // 2):
            yield Block.of(messages, received)
            messages, received = [], []
        for first in range(0, 0 if small else len(block.offsets), BATCH):
            part = slice(first, first + BATCH)
            yield Block(block.buffer, block.offsets[part], block.sizes[part], block.received[part])
    if messages:
        yield Block.of(messages, received)


class _Parser:
    """ROS 1 packs little-endian fields tightly. CDR has a 4-byte prefix, and aligns after it."""

    def __init__(self, message: bytes, ros1: bool) -> None:
        self.message, self.ros1 = message, ros1
        if not ros1 and message[:2] not in (b"\0\0", b"\0\1"):
            raise ValueError("not plain CDR")
        self.order = "<" if ros1 or message[1] else ">"
        self.position = 0 if ros1 else 4
        self.structure = [] if ros1 else [0, 1]

    def parse(self, definition: Definition) -> Layout:
        names: tuple[str, ...] = ()
        numbers: dict[str, tuple[Any, int]] = {}
        for name, kind in definition:
            if kind == "string":
                self._take(self._length(), 1)
            elif kind == "names":
                names = tuple(self._name() for _ in range(self._length()))
            elif kind == "f8[]":
                if count := self._length():
                    numbers[name] = ((f"{self.order}f8", (count,)), self._take(8 * count, 8))
            else:
                numbers[name] = (self.order + kind, self._take(int(kind[1]), int(kind[1])))
        if len(self.message) - self.position > MOST_PADDING:
            raise ValueError("more fields than the definition has")
        formats, offsets = zip(*numbers.values(), strict=True)
        places: Any = {"names": list(numbers), "formats": formats, "offsets": offsets}
        return Layout(names, np.dtype(places | {"itemsize": len(self.message)}), self.structure)

    def _take(self, size: int, alignment: int) -> int:
        """Step over a field, and return where it starts."""
        start = self.position if self.ros1 else self.position + (4 - self.position) % alignment
        self.position = start + size
        if self.position > len(self.message):
            raise ValueError("a field passes the message's end")
        return start

    def _length(self) -> int:
        start = self._take(4, 4)
        self.structure += range(start, start + 4)
        return int(struct.unpack_from(f"{self.order}I", self.message, start)[0])

    def _name(self) -> str:
        start = self._take(self._length(), 1)
        self.structure += range(start, self.position)
        return self.message[start : self.position].rstrip(b"\0").decode(errors="replace")
