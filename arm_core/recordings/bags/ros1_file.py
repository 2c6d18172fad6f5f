"""ROS 1 bags, with or without their index (http://wiki.ros.org/Bags/Format/2.0)."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from arm_core.recordings.bags.compression import decompress
from arm_core.recordings.bags.storage import MAX_CHUNK_BYTES, Block, Storage, read_at

MESSAGE, CHUNK, CHUNK_INFO, CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_LENGTH = struct.Struct("<I")
_PAIR = struct.Struct("<II")

Fields = dict[bytes, bytes]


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
