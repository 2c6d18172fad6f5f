"""What the controller publishes beside its commands."""

import numpy as np
from arm_learning.msg import CriticState, Tracking
from rclpy.node import Node

from adp_controller.nodes import diagnostics
from adp_controller.nodes.driver_link import DriverLink
from adp_controller.session import Session
from adp_controller.wire import TrackingEncoder
from arm_core import topics
from arm_core.ros import qos

CRITIC_PERIOD = 0.1


class Telemetry:
    """`tracking` for every tick, `critic` ten times a second, and `diagnostics` on request."""

    def __init__(self, node: Node, session: Session, link: DriverLink) -> None:
        self._session, self._link = session, link
        self._encoder = TrackingEncoder(session.supervisor.arm.joints)
        self.tracking = node.create_publisher(Tracking, topics.TRACKING, qos.LOSSLESS)
        self._critic = node.create_publisher(CriticState, topics.CRITIC, 10)
        self._diagnostics = diagnostics.Diagnostics(node)
        self._critic_ticks = round(CRITIC_PERIOD * session.profile.rate)
        self._slowest = 0.0

    def publish_tick(self) -> None:
        """Report the tick that was just answered."""
        session, controller = self._session, self._session.controller
        states, output = session.supervisor.states, session.supervisor.output
        self._slowest = max(self._slowest, self._link.latency)
        self.tracking.publish(
            self._encoder.encode(
                self._link.stamp,
                session.ticks - 1,
                session.time,
                controller.demonstration,
                states.position,
                states.velocity,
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

    def report(self, idle: str, **values: object) -> None:
        """Publish the diagnostics. `idle` is the message for when the arm is not tracking."""
        session, controller = self._session, self._session.controller
        supervisor = session.supervisor
        if supervisor.fault:
            level, message = diagnostics.ERROR, f"fault: {supervisor.fault}"
        elif not session.tracking:
            level, message = diagnostics.WARN, idle
        elif controller.falling_back:
            level, message = diagnostics.WARN, "tracking by computed torque, outside the policy"
        else:
            level, message = diagnostics.OK, "tracking"
        error = np.abs(supervisor.states.position - controller.tracked[0]).max()
        values.update(
            state_rate_hz=supervisor.states.rate(self._link.now()),
            slowest_answer_us=round(1e6 * self._slowest),
            ticks=session.ticks,
            missed_ticks=session.missed_ticks,
            saturated_ticks=session.saturated_ticks,
            tracking_error=float(error) if session.tracking else 0.0,
            demonstrations=controller.demonstrations,
            excitation_finished=controller.finished,
        )
        self._slowest = 0.0
        self._diagnostics.report(level, message, values)
