"""What the ROS graph must look like before the controller sends anything."""

from collections import Counter

from rclpy.node import Node

GUARD = "guard"


def graph_refusal(node: Node, commands_topic: str) -> str:
    """Why the commands' topic is not ours to use, or ""."""
    topic, namespace = node.resolve_topic_name(commands_topic), node.get_namespace()
    publishers = Counter(
        (info.node_namespace, info.node_name) for info in node.get_publishers_info_by_topic(topic)
    )
    publishers -= Counter([(namespace, node.get_name()), (namespace, GUARD)])
    if publishers:
        return f"node '{min(publishers)[1]}' already publishes commands on '{topic}'"
    subscribers = {info.node_name for info in node.get_subscriptions_info_by_topic(topic)}
    if all(name == GUARD or "recorder" in name for name in subscribers):
        return f"no driver listens on '{topic}'"
    return ""
