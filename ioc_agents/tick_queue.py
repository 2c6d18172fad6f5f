"""Ticks that keep arriving while the agents fit."""

import threading
from collections import deque
from collections.abc import Iterator

from arm_learning.msg import Tracking
from rclpy.node import Node

from arm_core import topics
from arm_core.ros import qos
from arm_core.ros.node import waiting_messages

MOST_WAITING = 100_000  # over three minutes at 500 Hz
POLL_INTERVAL = 0.05


class TickQueue:
    """Moves serialised ticks out of DDS on a thread of its own.

    Fast DDS holds 5,000 messages whatever the depth asked for, and a long fit outlasts those. An
    executor would wait for the interpreter's lock at each message, and fall behind the arm.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._ticks: deque[bytes] = deque(maxlen=MOST_WAITING)
        self._subscription = node.create_subscription(
            Tracking, topics.TRACKING, lambda _: None, qos.LOSSLESS, raw=True
        )
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def drain(self) -> Iterator[bytes]:
        """The ticks that are waiting now, oldest first."""
        return (self._ticks.popleft() for _ in range(len(self._ticks)))

    def close(self) -> None:
        """End the thread and the node."""
        self._closed.set()
        self._thread.join()
        self._node.destroy_node()

    def _poll(self) -> None:
        while not self._closed.wait(POLL_INTERVAL):
            self._ticks.extend([tick for tick, _ in waiting_messages(self._subscription)])
