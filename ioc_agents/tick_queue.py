"""Ticks that keep arriving while the agents fit."""

import threading
from collections import deque
from collections.abc import Iterator

from arm_learning.msg import Tracking
from rclpy.experimental import EventsExecutor
from rclpy.node import Node

from arm_io import topics
from arm_io.ros import qos

MOST_WAITING = 100_000  # over three minutes at 500 Hz


class TickQueue:
    """Moves serialised ticks out of DDS on a thread of its own.

    Fast DDS holds 5,000 messages whatever the depth asked for, and a long fit outlasts those.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._ticks: deque[bytes] = deque(maxlen=MOST_WAITING)
        node.create_subscription(
            Tracking, topics.TRACKING, lambda tick: self._ticks.append(tick), qos.LOSSLESS, raw=True
        )
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def drain(self) -> Iterator[bytes]:
        """The ticks that are waiting now, oldest first."""
        return (self._ticks.popleft() for _ in range(len(self._ticks)))

    def close(self) -> None:
        """End the thread and the node."""
        self._closed.set()
        self._thread.join()
        self._node.destroy_node()

    def _spin(self) -> None:
        executor = EventsExecutor()
        executor.add_node(self._node)
        while not self._closed.is_set():
            executor.spin_once(timeout_sec=0.2)
        executor.remove_node(self._node)
        executor.shutdown()
