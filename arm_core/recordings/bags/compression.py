"""Decompression that keeps what it can of data that is cut short."""

import bz2
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import lz4.frame
import zstandard

from arm_core.errors import InputError
from arm_core.recordings.bags.storage import MAX_CHUNK_BYTES

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_READERS: dict[str, Callable[[BinaryIO], Any]] = {
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}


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
