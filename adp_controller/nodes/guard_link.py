"""The controller's end of its agreement with the guard."""

import secrets
import time

import numpy as np
from arm_learning.msg import GuardStatus, Heartbeat
from rclpy.node import Node

from adp_controller.safety.supervisor import Supervisor
from adp_controller.safety.watch import GUARD_TIMEOUT, Lease
from arm_core import topics
from arm_core.arrays import Array
from arm_core.ros import qos


class GuardLink:
    """Sends heartbeats, and silences the supervisor when the guard has taken the arm."""

    def __init__(self, node: Node, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._lease = Lease()
        self._heartbeat = Heartbeat()
        self._status = GuardStatus()
        self._publisher = node.create_publisher(Heartbeat, topics.HEARTBEAT, qos.STATES)
        node.create_subscription(GuardStatus, topics.GUARD, self._on_status, qos.STATES)

    @property
    def ready(self) -> bool:
        """Whether a guard stands by."""
        return self._lease.guard_silence < GUARD_TIMEOUT

    @property
    def held_command(self) -> Array | None:
        """The command with which the guard holds the arm, if it does."""
        return np.array(self._status.command) if self._status.taken_from else None

    def may_send(self, wall_time: float) -> bool:
        """False while a command of ours might fight one of the guard's."""
        return not self._supervisor.commanding or self._lease.holds(wall_time)

    def begin(self) -> None:
        """Claim the arm for a new activation."""
        self._heartbeat.activation = 1 + secrets.randbits(62)
        self.beat()

    def beat(self) -> None:
        """Call this every `BEAT`."""
        supervisor, heartbeat = self._supervisor, self._heartbeat
        self._lease.renew(time.monotonic())
        if supervisor.law is not None and not self.ready:
            supervisor.hold("the guard is gone")
        heartbeat.commanding, heartbeat.fault = supervisor.commanding, supervisor.fault
        heartbeat.disturbance = supervisor.disturbance.tolist()
        heartbeat.stalls = self._lease.stalls
        self._publisher.publish(heartbeat)

    def _on_status(self, status: GuardStatus) -> None:
        self._status = status
        if status.taken_from == self._heartbeat.activation and self._supervisor.commanding:
            self._supervisor.release("the controller stalled, and the guard has taken the arm")
        self._lease.hear(status.ready, status.stalls)
