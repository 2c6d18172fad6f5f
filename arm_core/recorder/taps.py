"""The subscriptions to one recorded topic."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from arm_core.recorder.account import Arrival
from arm_core.recorder.definitions import definition, message_class
from arm_core.ros.node import waiting_messages
from arm_core.ros.qos import LOSSLESS


class Tap:
    """A subscription for each kind of QoS that the topic's publishers offer.

    Args:
        node: A node that no executor spins.

    Raises:
        ImportError: If the message type is not installed.
    """

    def __init__(self, node: Node, topic: str, kind: str) -> None:
        definition(kind)
        self.node, self.topic, self.kind = node, topic, kind
        self._class = message_class(kind)
        self._subscriptions: dict[tuple[bool, bool], Any] = {}
        # Where a publisher reaches several subscriptions, these tell the copies.
        self._recent: deque[tuple[int, int]] = deque(maxlen=4 * LOSSLESS.depth)
        self._seen: set[tuple[int, int]] = set()

    def subscribe(self, reliable: bool, latched: bool) -> None:
        """Be ready for a publisher with this reliability and durability."""
        if (reliable, latched) in self._subscriptions:
            return
        qos = QoSProfile(
            depth=LOSSLESS.depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscriptions[reliable, latched] = self.node.create_subscription(
            self._class, self.topic, lambda _: None, qos, event_callbacks=quiet, raw=True
        )

    def match(self, offered: QoSProfile) -> None:
        """Be ready for a publisher that was discovered."""
        self.subscribe(
            offered.reliability == ReliabilityPolicy.RELIABLE,
            offered.durability == DurabilityPolicy.TRANSIENT_LOCAL,
        )

    def take(self) -> Iterator[Arrival]:
        """What has arrived, each message once."""
        for subscription in self._subscriptions.values():
            for data, info in waiting_messages(subscription):
                sent, number = info["source_timestamp"], info["publication_sequence_number"] or 0
                if self._is_new((sent, number or hash(data))):
                    publisher = bytes((info.get("publisher_gid") or {}).get("data", b""))
                    received = info["received_timestamp"] or sent
                    yield Arrival(received, self.topic, data, sent, number, publisher)

    def _is_new(self, key: tuple[int, int]) -> bool:
        if key in self._seen:
            return False
        if len(self._recent) == self._recent.maxlen:
            self._seen.remove(self._recent[0])
        self._recent.append(key)
        self._seen.add(key)
        return True
