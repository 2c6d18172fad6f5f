"""One file of a bag, in any format."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

from arm_core.recordings.notes import Notes
from arm_core.recordings.source import Topic

# A chunk that claims more than this is taken to be damaged.
MAX_CHUNK_BYTES = 2**30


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


class Storage(ABC):
    """Counts its messages when it is made, and reads those of a topic on demand.

    Attributes:
        channels: The topic and type of each of the file's channel numbers.
        counts: How many messages each channel has.
        times: Nanoseconds at which some messages were recorded, the first and last among them.
    """

    magic: ClassVar[bytes]
    ros1: ClassVar[bool] = False

    def __init__(self, path: str, name: str, notes: Notes) -> None:
        self.path, self.name, self.notes = path, name, notes
        self.channels: dict[int, tuple[str, str]] = {}
        self.counts: Counter[int] = Counter()
        self.times: list[int] = []
        self._survey()

    def add_topics(self, topics: dict[str, Topic]) -> None:
        """Add this file's messages to a bag's topics."""
        for channel, (name, kind) in self.channels.items():
            topics.setdefault(name, Topic(kind)).messages += self.counts[channel]

    def blocks(self, topic: str, kind: str) -> Iterator[Block]:
        """The messages of a topic, in the file's order."""
        wanted = {key for key, channel in self.channels.items() if channel == (topic, kind)}
        return self._blocks(wanted) if wanted else iter(())

    def _note_cut_short(self) -> None:
        self.notes.add(f"{self.name} was cut short or never closed, and is read as far as it goes")

    def _note_damage(self) -> None:
        self.notes.add(f"{self.name} has a damaged part, which is left out")

    @abstractmethod
    def _survey(self) -> None:
        """Fill `channels`, `counts` and `times`."""

    @abstractmethod
    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        """The messages of these channels."""


def read_at(file: BinaryIO, position: int, size: int) -> bytes:
    """Up to `size` bytes; a damaged length cannot make it take more memory than the file has."""
    end = file.seek(0, 2)
    file.seek(min(position, end))
    return file.read(max(min(size, end - position, MAX_CHUNK_BYTES), 0))
