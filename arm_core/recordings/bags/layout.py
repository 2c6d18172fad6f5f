"""Decoding messages by the thousand.

Messages with the same names and array lengths have every number at the same place. So one message
is parsed, and numpy takes the numbers out of all that match it.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.recordings.bags.storage import Block

# A message's fields in order. A type is a numpy code, "f8[]", "string" or "names" (string[]).
Definition = Sequence[tuple[str, str]]
# Enough to spread the cost of parsing, and few enough if each has a layout of its own.
BATCH = 2048
SMALL_BLOCK_BYTES = 2**18
# Serialisers leave spare bytes at the end, some for each empty array.
MOST_PADDING = 32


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
