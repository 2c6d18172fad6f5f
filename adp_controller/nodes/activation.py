"""What the ROS graph must look like before the controller sends anything."""

import time
from collections import Counter
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

from adp_controller.profile import Profile
from arm_core.recordings.source import JOINT_STATE

GUARD = "guard"
ANSWER_TIME = 2.0  # seconds after which a listener is taken to have no parameters to tell


def graph_refusal(node: Node, commands_topic: str) -> str:
    """Why the commands' topic is not ours to use, or ""."""
    topic, namespace = node.resolve_topic_name(commands_topic), node.get_namespace()
    publishers = Counter(
        (info.node_namespace, info.node_name) for info in node.get_publishers_info_by_topic(topic)
    )
    publishers -= Counter([(namespace, node.get_name()), (namespace, GUARD)])
    if publishers:
        return f"node '{min(publishers)[1]}' already publishes commands on '{topic}'"
    return "" if _listeners(node, topic) else f"no driver listens on '{topic}'"


def states_elsewhere(node: Node, states_topic: str) -> str:
    """A hint, if nothing publishes on the states' topic and there are states on another."""
    if node.count_publishers(node.resolve_topic_name(states_topic)):
        return ""
    for topic, kinds in node.get_topic_names_and_types():
        if JOINT_STATE in kinds and node.count_publishers(topic):
            return f"there are some on '{topic}', so check the namespace and `states_topic`"
    return ""


class DriverCheck:
    """Asks ros2_control's forward controller what it does with commands.

    Commands carry no names. In the wrong order they throw the arm about, and so would the stop's.
    """

    def __init__(self, node: Node, profile: Profile) -> None:
        self._node, self._profile = node, profile
        self._questions: dict[tuple[str, bytes], _Question] = {}

    def refusal(self) -> str:
        """Why a driver's answer forbids activation, or "". Call it until it has come."""
        topic = self._node.resolve_topic_name(self._profile.commands_topic)
        refusals = []
        for info in _listeners(self._node, topic):
            name = f"/{info.node_namespace.strip('/')}/{info.node_name}".replace("//", "/")
            identity = name, bytes(info.endpoint_gid)
            if identity not in self._questions:
                self._questions[identity] = _Question(self._node, name)
            refusals.append(self._judge(name, self._questions[identity].values()))
        return next(filter(None, refusals), "")

    def _judge(self, name: str, values: list[Any] | None) -> str:
        if values is None:
            return f"asking '{name}' for the order of its joints"
        if len(values) < 2 or not (joints := tuple(values[0].string_array_value)):
            return ""
        if (interface := values[1].string_value) not in ("effort", "torque", ""):
            return f"'{name}' would take the torques as {interface}; use an effort controller"
        if joints != self._profile.joints:
            return f"the profile's `joints` must be those of '{name}': [{', '.join(joints)}]"
        return ""


class _Question:
    def __init__(self, node: Node, name: str) -> None:
        self._client = node.create_client(GetParameters, f"{name}/get_parameters")
        self._deadline = time.monotonic() + ANSWER_TIME
        self._asked: list[Any] = []

    def values(self) -> list[Any] | None:
        """The answer, or None while one may still come. Early requests can get lost."""
        for future in self._asked:
            if future.done():
                return list(future.result().values)
        if time.monotonic() > self._deadline:
            return []
        request = GetParameters.Request(names=["joints", "interface_name"])
        self._asked.append(self._client.call_async(request))
        return None


def _listeners(node: Node, topic: str) -> list[Any]:
    """The subscriptions that may act on the commands."""
    everyone = node.get_subscriptions_info_by_topic(topic)
    return [i for i in everyone if i.node_name != GUARD and "recorder" not in i.node_name]
