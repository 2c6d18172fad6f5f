"""What a bag needs to know about a topic: its message's definition, and its publishers' QoS."""

import importlib
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rclpy.topic_endpoint_info import TopicEndpointInfo

from arm_core.recordings.bags.writer import TopicDescription

SEPARATOR = "=" * 80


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
