"""MCAP files, whole or cut short (https://mcap.dev/spec)."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Schema
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.recordings.containers import Storage, decompress, read_at
from arm_core.recordings.messages import Block

WINDOW = 2**20
_RECORD = struct.Struct("<BQ")
_CHUNK = struct.Struct("<QQQII")  # start, end, size, checksum, length of the compression's name
_LONGEST_NAME = 16
_MESSAGE = np.dtype(
    [
        ("opcode", "u1"),
        ("length", "<i8"),
        ("channel", "<u2"),
        ("sequence", "<u4"),
        ("log_time", "<i8"),
        ("publish_time", "<i8"),
    ]
)
_LOOSE = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE)
_DAMAGE = (McapError, struct.error, ValueError, OverflowError, OSError, MemoryError)


class McapFile(Storage):
    """Uses the file's summary if it has one, and else walks its records."""

    magic = b"\x89MCAP0\r\n"

    def _survey(self) -> None:
        # Where each chunk, or run of records outside chunks, starts; and its channels, if known.
        self._parts: list[tuple[int, set[int]]] = []
        self._types: dict[int, str] = {}
        with open(self.path, "rb") as file:
            if not self._read_summary(file):
                self._scan(file)

    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        with open(self.path, "rb") as file:
            for position, present in self._parts:
                if present and not present & channels:
                    continue
                buffer, offsets, _, _ = self._read_part(file, position)
                headers = _headers(buffer, offsets)
                ours = np.isin(headers["channel"], list(channels))
                if ours.any():
                    sizes = headers["length"][ours] + _RECORD.size - _MESSAGE.itemsize
                    starts = offsets[ours] + _MESSAGE.itemsize
                    yield Block(buffer, starts, sizes, headers["log_time"][ours])

    def _read_summary(self, file: BinaryIO) -> bool:
        summary = None
        with suppress(*_DAMAGE):
            if read_at(file, max(file.seek(0, 2) - len(self.magic), 0), 8) == self.magic:
                file.seek(0)
                summary = SeekingReader(file).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes and summary.schemas):
            return False
        counts = summary.statistics.channel_message_counts
        if not counts or not set(counts) <= set(summary.channels):
            return False
        for record in (*summary.schemas.values(), *summary.channels.values()):
            self._register(record)
        self.counts.update(counts)
        self.times = [summary.statistics.message_start_time, summary.statistics.message_end_time]
        self._parts = [
            (chunk.chunk_start_offset, set(chunk.message_index_offsets))
            for chunk in summary.chunk_indexes
        ]
        return True

    def _scan(self, file: BinaryIO) -> None:
        position = len(self.magic)
        while len(head := read_at(file, position, _RECORD.size)) == _RECORD.size:
            opcode, length = _RECORD.unpack(head)
            if opcode == Opcode.FOOTER:
                return
            if not opcode:  # a crash can leave zeros
                break
            end = position + _RECORD.size + length
            if opcode == Opcode.CHUNK or opcode in _LOOSE:
                buffer, offsets, others, used = self._read_part(file, position)
                for offset in others:
                    self._read_definition(buffer, offset)
                headers = _headers(buffer, offsets)
                found, counts = np.unique(headers["channel"], return_counts=True)
                self.counts.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
                if found.size:
                    self._parts.append((position, set(found.tolist())))
                    self.times += [int(headers["log_time"].min()), int(headers["log_time"].max())]
                end = max(end, position + used)
            position = end
        self._note_cut_short()

    def _read_part(self, file: BinaryIO, position: int) -> tuple[bytes, Any, list[int], int]:
        """A buffer, where its messages and its other records start, and the file's bytes used."""
        opcode, length = _RECORD.unpack(read_at(file, position, _RECORD.size).ljust(9, b"\0"))
        if opcode != Opcode.CHUNK:
            buffer = read_at(file, position, max(WINDOW, _RECORD.size + length))
            return buffer, *_walk(buffer)
        buffer = self._unpack(file, position + _RECORD.size, length)
        return buffer, *_walk(buffer)[:2], 0

    def _unpack(self, file: BinaryIO, start: int, length: int) -> bytes:
        head = read_at(file, start, _CHUNK.size + _LONGEST_NAME)
        if len(head) < _CHUNK.size + _LONGEST_NAME:
            return b""
        _, _, size, checksum, name_length = _CHUNK.unpack_from(head)
        name_end = _CHUNK.size + name_length
        compression = head[_CHUNK.size : name_end].decode(errors="replace")
        data = read_at(file, start + name_end + 8, length - name_end - 8)
        content = decompress(data, compression, size)
        intact = len(content) == size and (not checksum or zlib.crc32(content) == checksum)
        if len(data) == length - name_end - 8 and not intact:
            self._note_damage()
            return b""
        return content

    def _read_definition(self, buffer: bytes, offset: int) -> None:
        opcode, length = _RECORD.unpack_from(buffer, offset)
        body = buffer[offset + _RECORD.size : offset + _RECORD.size + length]
        try:
            kind = Schema if opcode == Opcode.SCHEMA else Channel
            self._register(kind.read(ReadDataStream(io.BytesIO(body))))
        except _DAMAGE:
            self._note_damage()

    def _register(self, record: Any) -> None:
        if isinstance(record, Schema):
            self._types[record.id] = record.name
        else:
            kind = self._types.get(record.schema_id, "unknown")
            encoding = "" if record.message_encoding == "cdr" else f" ({record.message_encoding})"
            self.channels[record.id] = (record.topic, kind + encoding)


def _walk(buffer: bytes) -> tuple[Any, list[int], int]:
    """Where the whole messages start, where schemas and channels do, and where they all end."""
    messages: list[int] = []
    others = []
    position, size, last = 0, len(buffer), len(buffer) - _RECORD.size
    unpack, append, message = _RECORD.unpack_from, messages.append, int(Opcode.MESSAGE)
    while position <= last:
        opcode, length = unpack(buffer, position)
        end = position + 9 + length
        if end > size:
            break
        if opcode == message and length >= 22:
            append(position)
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            others.append(position)
        elif opcode in (0, Opcode.CHUNK, Opcode.FOOTER):
            break
        position = end
    return np.array(messages, dtype=np.int64), others, position


def _headers(buffer: bytes, offsets: Any) -> Any:
    if not len(offsets):
        return np.empty(0, _MESSAGE)
    windows = sliding_window_view(np.frombuffer(buffer, np.uint8), _MESSAGE.itemsize)
    return windows[offsets].view(_MESSAGE)[:, 0]
