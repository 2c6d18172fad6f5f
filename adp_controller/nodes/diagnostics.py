"""Reporting on `diagnostics`."""

from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from arm_core import topics

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
PERIOD = 0.25


class Diagnostics:
    """One node's status."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)

    def report(self, level: bytes, message: str, values: Mapping[str, object]) -> None:
        """Publish the status."""
        status = DiagnosticStatus(level=level, name=self._node.get_name(), message=message)
        status.hardware_id = self._node.get_namespace()
        status.values = [
            KeyValue(key=key, value=f"{value:.4g}" if isinstance(value, float) else str(value))
            for key, value in values.items()
        ]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
