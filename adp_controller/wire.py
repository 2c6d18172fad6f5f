"""States and commands as CDR bytes, which takes half the time of message objects."""

import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore

from arm_core.arrays import Array
from arm_core.tracking_message import LITTLE_ENDIAN, strings

_TYPES = get_typestore(Stores.ROS2_JAZZY)


def decode(raw: bytes, kind: str) -> Any:
    """A message from its bytes. Unlike rclpy's decoder, it lets other threads run meanwhile."""
    # Not `deserialize_cdr`, which refuses the spare bytes that Fast DDS leaves after empty arrays.
    definition = _TYPES.get_msgdef(kind)
    read = definition.deserialize_cdr_le if raw[1] else definition.deserialize_cdr_be
    return read(raw[4:], 0, definition.cls, _TYPES)[0]


class StateReader:
    """Reads our joints from sensor_msgs/JointState, in whatever order and company they come.

    A driver sends the same names each time, so the places of our numbers are worked out once.

    Attributes:
        complaint: Why the last message that was passed over was of no use.
    """

    def __init__(self, joints: Sequence[str]) -> None:
        self._joints = list(joints)
        self.complaint = ""
        self._last = b""
        self._header, self._size = b"", -1
        self._velocities_at = 0
        self._columns: list[int] = []

    def read(self, raw: bytes) -> tuple[tuple[int, int], Array, Array] | None:
        """The stamp's seconds and nanoseconds, position and velocity; None if any are missing."""
        known = (
            len(raw) == self._size
            and raw.startswith(self._header, 12)
            and raw.startswith(self._header[-4:], self._velocities_at)
        )
        if not known and not self._learn(raw):
            return None
        self._last = raw
        values = self._numbers.unpack_from(raw)
        state, count = np.array(self._ours(values)), len(self._joints)
        return values[:2], state[:count], state[count:]

    def effort(self) -> Array:
        """The effort in the last message read; NaN if it has none."""
        state = decode(self._last, "sensor_msgs/msg/JointState")
        whole = len(state.effort) == len(state.name)
        return np.array(state.effort[self._columns] if whole else [np.nan] * len(self._joints))

    def _learn(self, raw: bytes) -> bool:
        state = decode(raw, "sensor_msgs/msg/JointState")
        count = len(state.name)
        if absent := [joint for joint in self._joints if joint not in state.name]:
            self.complaint = f"they have joints {', '.join(state.name)}, but not '{absent[0]}'"
        elif len(state.position) != count or len(state.velocity) != count:
            self.complaint = "they lack positions or velocities"
        elif raw[:2] != LITTLE_ENDIAN[:2]:
            self.complaint = "they are not little-endian CDR"
        else:
            names = len(strings([state.header.frame_id])) - 4 + len(strings(state.name))
            self._header, self._size = raw[12 : 12 + names + 4], len(raw)
            first = 4 + -(-(8 + names + 4) // 8) * 8
            self._velocities_at = first + 8 * count
            self._numbers = struct.Struct(f"<4xiI{first - 12}x{count}d8x{count}d")
            self._columns = [state.name.index(joint) for joint in self._joints]
            self._ours = itemgetter(*(2 + i + part for part in (0, count) for i in self._columns))
            return True
        return False


class CommandCodec:
    """std_msgs/Float64MultiArray, in the driver's joint order."""

    def __init__(self, joints: Sequence[str], driver_joints: Sequence[str]) -> None:
        self._order = np.array([list(joints).index(joint) for joint in driver_joints])
        self._header = LITTLE_ENDIAN + struct.pack("<III4x", 0, 0, len(joints))

    def encode(self, command: Array) -> bytes:
        """From the arm's order to the wire."""
        return self._header + command.take(self._order).tobytes()

    def decode(self, raw: bytes) -> Array | None:
        """From the wire to the arm's order; None unless it is a finite number for each joint."""
        message = decode(raw, "std_msgs/msg/Float64MultiArray")
        if message.data.shape != self._order.shape or not np.isfinite(message.data).all():
            return None
        return np.array(message.data[np.argsort(self._order)], dtype=float)
