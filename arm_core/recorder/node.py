"""The recorder node: finding topics, subscribing as their publishers ask, and describing them."""

import importlib
import re
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo

from arm_core import topics
from arm_core.errors import ArmLearningError, InputError
from arm_core.recorder.parameters import PARAMETERS
from arm_core.recorder.writer import Arrival, Recorder, TopicDescription
from arm_core.recordings.source import JOINT_STATE, TRACKING
from arm_core.ros.node import Stoppable, companion, declare, run, waiting_messages
from arm_core.ros.qos import LOSSLESS

POLL_INTERVAL = 0.05
DISCOVERY_INTERVAL = 0.25
# A duration counts from the first message, for which it waits this long.
DISCOVERY_TIME = 5.0
# After a signal, messages that are under way get this long to arrive.
DRAIN_TIME = 0.25
REORDER_TIME = 0.25
SEPARATOR = "=" * 80
# Not `joint_trajectory` itself: `ros2 topic pub --once` sends once any subscriber has matched.
KNOWN_TYPES = {
    topics.JOINT_STATES: JOINT_STATE,
    topics.COMMANDS: "std_msgs/msg/Float64MultiArray",
    topics.RECEIVED_TRAJECTORY: "trajectory_msgs/msg/JointTrajectory",
    topics.ROBOT_DESCRIPTION: "std_msgs/msg/String",
    topics.DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
    topics.TRACKING: TRACKING,
    topics.CRITIC: "arm_learning/msg/CriticState",
}
AGENT_TYPES = {
    topics.consensus: "arm_learning/msg/Consensus",
    topics.estimate: "arm_learning/msg/Estimate",
}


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
        self._held: list[tuple[float, Arrival]] = []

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

    def take(self, last: bool = False) -> list[Arrival]:
        """What has arrived, each message once, and each publisher's in the order of sending.

        One subscription keeps that order. Of several, one may run ahead with gaps that another
        fills, so their messages wait for `REORDER_TIME`, unless this call is the `last`.
        """
        if len(self._subscriptions) < 2:
            return list(self._new())
        now = time.monotonic()
        self._held = sorted(
            [*self._held, *((now, a) for a in self._new())], key=lambda x: x[1].sent
        )
        ripe = (
            k for k, (taken, _) in enumerate(self._held, 1) if last or now - taken > REORDER_TIME
        )
        count = max(ripe, default=0)
        ready, self._held = self._held[:count], self._held[count:]
        return [arrival for _, arrival in ready]

    def _new(self) -> Iterator[Arrival]:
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


class RecorderNode(Node, Stoppable):
    """Subscribes to the topics that it knows at once, and to others when they appear."""

    def __init__(self) -> None:
        super().__init__("recorder")
        settings = declare(self, PARAMETERS)
        if not settings.out:
            raise InputError("parameter 'out' is empty; name a new folder for the bag")
        known = KNOWN_TYPES | {
            name(agent): kind
            for agent in range(settings.agents)
            for name, kind in AGENT_TYPES.items()
        }
        self._asked = [*self._resolved(settings.topics), *self._resolved(settings.extra_topics)]
        self._ours = not settings.topics
        self._list_topics = settings.list_topics
        self._listener = companion(self, "topics")
        self._recorder = Recorder(Path(settings.out).expanduser())
        self._taps: dict[str, Tap] = {}
        self._met: dict[str, set[bytes]] = {}
        for name, kind in known.items():
            topic = self.resolve_topic_name(name)
            wanted = self._ours or topic in self._asked
            # A driver's states may be best effort, and it would warn of a reliable subscriber.
            if wanted and (tap := self._tap(topic, kind)) and name != topics.JOINT_STATES:
                tap.subscribe(reliable=True, latched=name == topics.ROBOT_DESCRIPTION)
        self._duration = settings.duration or float("inf")
        self._end = time.monotonic() + DISCOVERY_TIME + self._duration
        self._discovered = 0.0
        if settings.list_topics:
            print(f"Recording to {settings.out}; Ctrl-C stops it.", file=sys.stderr)
        self.create_timer(POLL_INTERVAL, self._poll, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_stop_request(self) -> None:
        self._end = min(self._end, time.monotonic() + DRAIN_TIME)

    def destroy_node(self) -> None:
        self._listener.destroy_node()
        super().destroy_node()

    def _poll(self) -> None:
        if self.exit_status is not None:
            return
        now = time.monotonic()
        try:
            arrivals = [
                arrival for tap in self._taps.values() for arrival in tap.take(now >= self._end)
            ]
            heard = {arrival.topic for arrival in arrivals}
            if now - self._discovered >= DISCOVERY_INTERVAL or heard - set(self._met):
                self._discovered = now
                self._discover(heard)
            self._recorder.write(arrivals)
            if now >= self._end:
                self._finish()
            elif arrivals:
                self._end = min(self._end, now + self._duration)
        except (OSError, InputError) as error:
            folder, cause = self._recorder.bag.folder, error.__cause__ or error
            self.fail(
                ArmLearningError(f"{folder}: writing failed ({cause}); it holds what came before")
            )

    def _discover(self, heard: set[str]) -> None:
        for topic, kinds in self.get_topic_names_and_types():
            if topic not in self._taps and self._is_wanted(topic, kinds[0]):
                self._tap(topic, kinds[0])
        for topic, tap in self._taps.items():
            everyone = self.get_publishers_info_by_topic(topic)
            publishers = [info for info in everyone if info.topic_type == tap.kind]
            for other in {info.topic_type for info in everyone} - {tap.kind}:
                self._recorder.cannot_record(f"{topic} ({other})", f"{tap.kind} is expected there")
            for info in publishers:
                tap.match(info.qos_profile)
            known = self._met.get(topic, set())
            met = known | {bytes(info.endpoint_gid) for info in publishers}
            if met != known or (topic in heard and topic not in self._met):
                self._met[topic] = met
                self._recorder.found(describe(topic, tap.kind, publishers), max(len(met), 1))

    def _is_wanted(self, topic: str, kind: str) -> bool:
        inside = topic.startswith(self.get_namespace().rstrip("/") + "/")
        ours = kind in (JOINT_STATE, *AGENT_TYPES.values()) or any(
            topic.endswith(f"/{name}") and kind == known for name, known in KNOWN_TYPES.items()
        )
        return topic in self._asked or (self._ours and inside and ours)

    def _tap(self, topic: str, kind: str) -> Tap | None:
        try:
            self._taps[topic] = Tap(self._listener, topic, kind)
        except ImportError:
            self._recorder.cannot_record(topic, f"its type {kind} is not installed")
        return self._taps.get(topic)

    def _finish(self) -> None:
        expected = self._asked if self._asked or self._met else self._resolved(topics.JOINT_STATES)
        for topic in expected:
            if topic not in self._met:
                self._recorder.cannot_record(topic, "nothing published it")
        self._recorder.close()
        print(self._recorder.account(self._list_topics), flush=True)
        self.exit_status = 0

    def _resolved(self, names: str) -> list[str]:
        resolved = []
        for name in filter(None, map(str.strip, names.split(","))):
            try:
                resolved.append(self.resolve_topic_name(name))
            except RuntimeError as error:
                raise InputError(
                    f"'{name}' is no valid topic name; use letters, digits, _ and /"
                ) from error
        return resolved


def message_class(kind: str) -> Any:
    """The class of a type like `sensor_msgs/msg/JointState`; ImportError if it is not installed."""
    module, _, name = kind.replace("/", ".").rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except AttributeError as error:
        raise ImportError(kind) from error


def describe(topic: str, kind: str, publishers: Sequence[TopicEndpointInfo]) -> TopicDescription:
    """A topic as rosbag2 describes it."""
    type_hash = str(publishers[0].topic_type_hash) if publishers else ""
    return TopicDescription(
        topic,
        kind,
        definition(kind),
        type_hash if type_hash.startswith("RIHS") else "",
        [_offered(publisher.qos_profile) for publisher in publishers],
    )


@cache
def definition(kind: str) -> str:
    """The text of a message's .msg file, and then of each message that it contains."""
    kinds = [kind]
    for current in kinds:
        fields = " ".join(message_class(current).get_fields_and_field_types().values())
        inner = (f"{package}/msg/{name}" for package, name in re.findall(r"(\w+)/(\w+)", fields))
        kinds += [name for name in dict.fromkeys(inner) if name not in kinds]
    parts = (f"\n{SEPARATOR}\nMSG: {k.replace('/msg/', '/')}\n{_text(k)}" for k in kinds[1:])
    return _text(kind) + "".join(parts)


def _text(kind: str) -> str:
    """Wheels and colcon both install .msg files under the prefix that holds the Python package."""
    package = importlib.import_module(kind.rpartition("/")[0].replace("/", "."))
    for prefix in Path(package.__path__[0]).parents:
        if (path := prefix / "share" / f"{kind}.msg").is_file():
            return path.read_text(encoding="utf-8")
    raise ImportError(f"{kind}.msg")


def _offered(qos: Any) -> dict[str, Any]:
    def span(duration: Any) -> dict[str, int]:
        return dict(zip(("sec", "nsec"), divmod(duration.nanoseconds, 10**9), strict=True))

    return {
        "history": int(qos.history),
        "depth": qos.depth,
        "reliability": int(qos.reliability),
        "durability": int(qos.durability),
        "deadline": span(qos.deadline),
        "lifespan": span(qos.lifespan),
        "liveliness": int(qos.liveliness),
        "liveliness_lease_duration": span(qos.liveliness_lease_duration),
        "avoid_ros_namespace_conventions": qos.avoid_ros_namespace_conventions,
    }


def main(argv: Sequence[str] | None = None) -> int:
    """Record until a signal arrives."""
    return run(lambda: [RecorderNode()], argv, shared_memory=False)
