"""What controller and guard publish beside their commands."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from arm_learning.msg import CriticState, Tracking
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from adp_controller.nodes.driver import DriverLink
from arm_core import topics
from arm_core.ros import qos
from arm_core.tracking_message import TrackingEncoder

if TYPE_CHECKING:  # the guard does without the control laws
    from adp_controller.session import Session

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
REPORT_PERIOD, CRITIC_PERIOD = 0.25, 0.1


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


class Telemetry:
    """`tracking` for every tick, and `critic` ten times a second."""

    def __init__(self, node: Node, session: "Session", link: DriverLink) -> None:
        self._session, self._link = session, link
        self._encoder = TrackingEncoder(session.supervisor.arm.joints)
        self.tracking = node.create_publisher(Tracking, topics.TRACKING, qos.LOSSLESS)
        self._critic = node.create_publisher(CriticState, topics.CRITIC, 10)
        self._critic_ticks = round(CRITIC_PERIOD * session.profile.rate)

    def publish_tick(self) -> None:
        """Report the tick that was just answered."""
        session, controller = self._session, self._session.controller
        states, output = session.supervisor.states, session.supervisor.output
        self.tracking.publish(
            self._encoder.encode(
                self._link.stamp,
                session.ticks - 1,
                session.time,
                controller.demonstration,
                states.position,
                controller.velocity,
                *controller.tracked,
                output.torque,
                controller.disturbance,
            )
        )
        if session.ticks % self._critic_ticks == 0:
            self._publish_critic()

    def _publish_critic(self) -> None:
        state = self._session.controller.critic_state()
        message = CriticState(law=state.law, bellman_error=float(state.bellman_error))
        message.stamp.sec, message.stamp.nanosec = self._link.stamp
        # Bytes go into the message's arrays at once; a list would be checked number by number.
        message.critic_weights.frombytes(state.critic_weights.astype(float).tobytes())
        message.actor_weights.frombytes(state.actor_weights.astype(float).tobytes())
        self._critic.publish(message)

    def values(self) -> dict[str, object]:
        """The figures of tracking, for the diagnostics."""
        session, controller = self._session, self._session.controller
        error = np.abs(session.supervisor.states.position - controller.tracked[0]).max()
        return {
            "missed_ticks": session.missed_ticks,
            "saturated_ticks": session.saturated_ticks,
            "tracking_error": float(error) if session.engaged else 0.0,
            "demonstrations": controller.demonstrations,
            "excitation_finished": controller.finished,
        }
