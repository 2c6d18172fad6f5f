"""A node's task, with the URDF from `robot_description` if the task says so."""

from pathlib import Path

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String

from arm_io import topics
from arm_io.ros import qos
from arm_io.task_file import load_task
from arm_model.task import DescriptionNeededError, Task


def node_task(node: Node, path: str | Path) -> Task:
    """Load a task. If its robot is `robot_description`, wait for that topic first."""
    try:
        return load_task(path)
    except DescriptionNeededError:
        return load_task(path, _wait_for_description(node))


def _wait_for_description(node: Node) -> str:
    received: list[String] = []
    topic = node.resolve_topic_name(topics.ROBOT_DESCRIPTION)
    listener = rclpy.create_node(f"_{node.get_name()}_description", use_global_arguments=False)
    listener.create_subscription(String, topic, received.append, qos.LATCHED)
    executor = SingleThreadedExecutor()
    executor.add_node(listener)
    while not received:
        node.get_logger().info(f"waiting for the URDF on {topic}", throttle_duration_sec=10.0)
        executor.spin_once(timeout_sec=0.2)
    executor.shutdown()
    listener.destroy_node()
    return str(received[0].data)
