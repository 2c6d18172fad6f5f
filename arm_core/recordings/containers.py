"""One file of a bag: what all formats share, and the sqlite3 and ROS 1 formats.

Each is read as far as it is sound, since a recorder that crashes leaves no index.
"""

import bz2
import io
import sqlite3
import struct
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import lz4.frame
import numpy as np
import zstandard

from arm_core.errors import InputError
from arm_core.recordings.messages import Block
from arm_core.recordings.source import Notes, Topic

# A chunk that claims more than this is taken to be damaged.
MAX_CHUNK_BYTES = 2**30
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READERS: dict[str, Callable[[BinaryIO], Any]] = {
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}
BLOCK_MESSAGES = 4096
LARGEST_ID = 2**63 - 1
# The records of a ROS 1 bag (http://wiki.ros.org/Bags/Format/2.0).
MESSAGE, CHUNK, CHUNK_INFO, CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_LENGTH = struct.Struct("<I")
_PAIR = struct.Struct("<II")

Fields = dict[bytes, bytes]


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


def pieces(file: BinaryIO, compression: str) -> Iterator[bytes]:
    """The content of a compressed stream, up to its end or its first fault."""
    if compression not in _READERS:
        raise InputError(f"unknown compression {compression[:20]!r}; use zstd, lz4, bz2 or none")
    reader = _READERS[compression](file)
    with suppress(EOFError, OSError, RuntimeError, zstandard.ZstdError):
        while piece := reader.read1(2**20):
            yield piece


def decompress(data: bytes, compression: str, size: int = MAX_CHUNK_BYTES) -> bytes:
    """At most about `size` bytes of a chunk's content."""
    if compression in ("", "none"):
        return data
    content, left = [], min(size, MAX_CHUNK_BYTES)
    for piece in pieces(io.BytesIO(data), compression):
        content.append(piece)
        if (left := left - len(piece)) <= 0:
            break
    return b"".join(content)


class SqliteFile(Storage):
    """Opens the database for reading only, and stops at the first damaged page."""

    magic = b"SQLite format 3\0"

    def _survey(self) -> None:
        try:
            with closing(self._connect()) as database:
                topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        except sqlite3.Error as error:
            raise InputError(
                f"{self.name} has no readable table of topics ({error}); give a rosbag2 file"
            ) from error
        self.channels = {key: (str(name), str(kind)) for key, name, kind in topics}
        self._last_id = self._last_sound_id()
        self.counts.update(key for (key,) in self._messages("topic_id"))
        for order in ("ASC", "DESC"):
            self.times += [
                time for (time,) in self._messages("timestamp", f"ORDER BY id {order} LIMIT 1")
            ]

    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        wanted = f"AND topic_id IN ({','.join('?' * len(channels))}) AND typeof(data) = 'blob'"
        rows = self._messages("data, timestamp", f"{wanted} ORDER BY id", *channels)
        while block := list(islice(rows, BLOCK_MESSAGES)):
            yield Block.of(*zip(*block, strict=True))

    def _last_sound_id(self) -> int:
        """SQLite fills a page that is cut with zeros, so the rows that may lie there are left."""
        ((page,),) = self._rows("PRAGMA page_size")
        if not Path(self.path).stat().st_size % page:
            return LARGEST_ID
        self._note_cut_short()
        last = deque(self._rows("SELECT id, length(data) FROM messages"), maxlen=page)
        while last and page > 0:
            page -= last.pop()[1] or 0
        return max((number for number, _ in last), default=0)

    def _messages(self, columns: str, clauses: str = "", *parameters: int) -> Iterator[Any]:
        sound = "id <= ? AND typeof(timestamp) = 'integer'"
        query = f"SELECT {columns} FROM messages WHERE {sound} {clauses}"
        return self._rows(query, self._last_id, *parameters)

    def _rows(self, query: str, *parameters: int) -> Iterator[Any]:
        with closing(self._connect()) as database:
            try:
                yield from database.execute(query, parameters)
            except sqlite3.DatabaseError:
                self._note_cut_short()

    def _connect(self) -> sqlite3.Connection:
        # A recorder that was killed leaves its last messages in a write-ahead log. Without one,
        # `immutable` keeps SQLite from putting files of its own into the bag.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{Path(self.path).resolve().as_uri()}?{mode}", uri=True)
        database.execute("PRAGMA writable_schema = ON")  # accepts a file that is cut short
        return database


class Ros1File(Storage):
    """Uses the index at the file's end if it is whole, and else walks the chunks."""

    magic = b"#ROSBAG V2.0\n"
    ros1 = True

    def _survey(self) -> None:
        self._chunks: list[tuple[int, set[int]]] = []
        with open(self.path, "rb") as file:
            header, start, size = _record(file, len(self.magic))
            if index := _number(header, b"index_pos"):
                self._read_index(file, index)
            if not index or len(self._chunks) != _number(header, b"chunk_count"):
                self._note_cut_short()
                self._scan(file, start + size)

    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        with open(self.path, "rb") as file:
            for position, present in self._chunks:
                if present & channels:
                    buffer = self._content(file, position)
                    found = [
                        (start, size, _nanoseconds(fields, b"time"))
                        for fields, start, size in _walk(buffer)
                        if fields.get(b"op") == MESSAGE and _number(fields, b"conn") in channels
                    ]
                    if found:
                        yield Block(buffer, *np.array(found, dtype=np.int64).T)

    def _read_index(self, file: BinaryIO, position: int) -> None:
        index = read_at(file, position, MAX_CHUNK_BYTES)
        for fields, start, size in _walk(index):
            data = index[start : start + size]
            if fields.get(b"op") == CONNECTION:
                self._register(fields, data)
            elif fields.get(b"op") == CHUNK_INFO and not size % _PAIR.size:
                counts = dict(_PAIR.iter_unpack(data))
                self.counts.update(counts)
                self.times += [_nanoseconds(fields, end) for end in (b"start_time", b"end_time")]
                self._chunks.append((_number(fields, b"chunk_pos"), set(counts)))

    def _scan(self, file: BinaryIO, position: int) -> None:
        self._chunks.clear()
        self.counts.clear()
        while (record := _record(file, position))[0]:
            header, data, length = record
            if header.get(b"op") == CHUNK:
                buffer, connections, times = self._content(file, position), [], []
                for fields, start, size in _walk(buffer):
                    if fields.get(b"op") == CONNECTION:
                        self._register(fields, buffer[start : start + size])
                    elif fields.get(b"op") == MESSAGE:
                        connections.append(_number(fields, b"conn"))
                        times.append(_nanoseconds(fields, b"time"))
                self.times += times[:1] + times[-1:]
                self.counts.update(connections)
                self._chunks.append((position, set(connections)))
                if not length:
                    return
            position = data + length

    def _content(self, file: BinaryIO, position: int) -> bytes:
        """A chunk's records. One that was never closed has length 0, and runs to the file's end."""
        header, start, length = _record(file, position)
        data = read_at(file, start, length or MAX_CHUNK_BYTES)
        size = _number(header, b"size")
        compression = header.get(b"compression", b"none").decode(errors="replace")
        content = decompress(data, compression, size or MAX_CHUNK_BYTES)
        if len(data) == length and len(content) != size:
            self._note_damage()
            return b""
        return content

    def _register(self, fields: Fields, data: bytes) -> None:
        topic = fields.get(b"topic", b"").decode(errors="replace")
        kind = _fields(data).get(b"type", b"").decode(errors="replace")
        self.channels[_number(fields, b"conn")] = (topic, kind.replace("/", "/msg/", 1))


def _record(file: BinaryIO, position: int) -> tuple[Fields, int, int]:
    """A record's header, and where its data starts and how long it is. Empty at the file's end."""
    length = int.from_bytes(read_at(file, position, 4), "little")
    head = read_at(file, position + 4, min(length, 2**20) + 4)
    if len(head) < length + 4:
        return {}, position, 0
    return _fields(head[:length]), position + 8 + length, _LENGTH.unpack_from(head, length)[0]


def _walk(buffer: bytes) -> Iterator[tuple[Fields, int, int]]:
    """The same for each whole record in a buffer."""
    position, end = 0, len(buffer)
    while position + 8 <= end:
        start = position + 8 + _LENGTH.unpack_from(buffer, position)[0]
        if start > end or start + (size := _LENGTH.unpack_from(buffer, start - 4)[0]) > end:
            return
        yield _fields(buffer[position + 4 : start - 4]), start, size
        position = start + size


def _fields(header: bytes) -> Fields:
    fields, position, last = {}, 0, len(header) - 4
    while position <= last:
        end = position + 4 + _LENGTH.unpack_from(header, position)[0]
        name, _, value = header[position + 4 : end].partition(b"=")
        fields[name], position = value, end
    return fields


def _number(fields: Fields, name: bytes) -> int:
    return int.from_bytes(fields.get(name, b"")[:8], "little")


def _nanoseconds(fields: Fields, name: bytes) -> int:
    nanoseconds, seconds = divmod(_number(fields, name), 2**32)
    return seconds * 10**9 + nanoseconds
