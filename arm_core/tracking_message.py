"""The bytes of `arm_learning/Tracking`, for the controller, the agents and the reader of bags.

There is one for each tick, so all three do without message objects.
"""

import struct
from collections.abc import Sequence

from arm_core.arrays import Array

# CDR's prefix. After it, each number is aligned to its size.
LITTLE_ENDIAN = b"\x00\x01\x00\x00"
SCALARS = (
    ("sec", "i4"),
    ("nanosec", "u4"),
    ("tick", "u8"),
    ("time", "f8"),
    ("demonstration", "u4"),
)
VECTORS = (
    "position",
    "velocity",
    "reference_position",
    "reference_velocity",
    "reference_acceleration",
    "torque",
    "disturbance",
)
# The fields of msg/Tracking.msg in order, with numpy's codes; "names" is a string[].
DEFINITION = (*SCALARS, *((name, "f8[]") for name in VECTORS), ("name", "names"))

_CODES = "".join({"i4": "i", "u4": "I", "u8": "Q", "f8": "d"}[kind] for _, kind in SCALARS)
_HEADS = (struct.Struct(f">{_CODES}"), struct.Struct(f"<{_CODES}"))
_COUNT = struct.Struct("<I")


class TrackingEncoder:
    """Serialises the ticks of an arm with these joints."""

    def __init__(self, joints: Sequence[str]) -> None:
        count = _COUNT.pack(len(joints))
        self._first = count + bytes(-(_HEADS[1].size + len(count)) % 8)
        self._between, self._names = count + bytes(4), strings(joints)

    def encode(
        self, stamp: tuple[int, int], tick: int, time: float, demonstration: int, *vectors: Array
    ) -> bytes:
        """`vectors` are the (n,) arrays of `VECTORS`, in that order."""
        scalars = _HEADS[1].pack(*stamp, tick, time, demonstration)
        body = self._between.join([vector.tobytes() for vector in vectors])
        return LITTLE_ENDIAN + scalars + self._first + body + self._names


def tick_and_demonstration(raw: bytes) -> tuple[int, int]:
    """These two numbers of a serialised message, in either byte order, without the rest."""
    _, _, tick, _, demonstration = _HEADS[raw[1] & 1].unpack_from(raw, len(LITTLE_ENDIAN))
    return tick, demonstration


def strings(texts: Sequence[str]) -> bytes:
    """A sequence of strings in CDR, padded to four bytes."""
    encoded = (text.encode() + b"\0" for text in texts)
    return _COUNT.pack(len(texts)) + b"".join(
        _COUNT.pack(len(text)) + text + bytes(-len(text) % 4) for text in encoded
    )
