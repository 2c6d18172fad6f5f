"""The guard: a separate process that holds the arm when the controller no longer does."""

import math
import secrets
import time
from typing import Any

import numpy as np
from arm_learning.msg import GuardStatus, Heartbeat
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from adp_controller.nodes.driver import GUARD, DriverLink
from adp_controller.nodes.telemetry import ERROR, OK, REPORT_PERIOD, Diagnostics
from adp_controller.parameters import GUARD_PARAMETERS
from adp_controller.profile import Profile, hardware_task, load_profile
from adp_controller.safety.handover import AWAITING_SUPPORT, Handover
from adp_controller.safety.supervisor import Supervisor
from adp_controller.safety.watch import BEAT, GUARD_TIMEOUT, STATUS_PERIOD, Lease, Watch
from arm_core import topics
from arm_core.arrays import Array
from arm_core.inputs import within
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, node_task, run
from arm_core.ros.process import go_realtime

PRIORITY = 47  # below the controller, whose answer to each state must not wait for ours
# Seconds from a signal until it exits and leaves the arm to a controller that goes on holding it.
EXIT_TIME = 12.0


def serve_handover(node: Node, supervisor: Supervisor, profile: Profile) -> Handover:
    """A node's `Handover`, with the service `~/release` by which the user ends its wait."""

    def on_release(_: Any, response: Any) -> Any:
        response.success = handover.release()
        response.message = "letting go" if response.success else "it is not waiting to exit"
        return response

    service = f"{node.get_fully_qualified_name()}/release"
    handover = Handover(supervisor, profile.handover, node.get_namespace(), service)
    node.create_service(Trigger, service, on_release)
    return handover


class GuardNode(Node, Stoppable):
    """Silent until a controller that was commanding falls silent. It is the last to exit."""

    def __init__(self) -> None:
        super().__init__(GUARD)
        settings = declare(self, GUARD_PARAMETERS)
        profile, task = load_profile(settings.profile), node_task(self, settings.task)
        with within(settings.task):
            task = hardware_task(task, profile, self.get_parameter("use_sim_time").value)
        profile = profile.for_arm(task.arm)
        self._supervisor = Supervisor(task.arm, profile)
        self._link = DriverLink(self, self._supervisor, profile)
        self._link.listen()
        self._watch = Watch()
        self._heartbeat = Heartbeat()
        self._heard = False
        self._last_command = b""
        self._deadline = math.inf
        self._handover = serve_handover(self, self._supervisor, profile)

        self._diagnostics = Diagnostics(self)
        self._status = self.create_publisher(GuardStatus, topics.GUARD, qos.COMMANDS)
        self.create_subscription(Heartbeat, topics.HEARTBEAT, self._on_heartbeat, qos.STATES)
        self.create_subscription(
            Float64MultiArray, profile.commands_topic, self._on_command, qos.STATES, raw=True
        )
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(BEAT, self._on_beat, clock=steady)
        self.create_timer(STATUS_PERIOD, self._publish_status, clock=steady)
        self.create_timer(REPORT_PERIOD, self._report, clock=steady)
        self._realtime = go_realtime(PRIORITY)

    def on_stop_request(self) -> None:
        self._deadline = time.monotonic() + EXIT_TIME

    def on_interrupt(self) -> None:
        self._handover.interrupt(time.monotonic())

    def _on_command(self, raw: bytes) -> None:
        self._last_command = raw

    def _on_heartbeat(self, heartbeat: Heartbeat) -> None:
        previous, self._heartbeat, self._heard = self._heartbeat, heartbeat, True
        supervisor = self._supervisor
        if heartbeat.commanding and self._watch.hear(heartbeat.activation, time.monotonic()):
            if heartbeat.activation != previous.activation or supervisor.commanding:
                supervisor.release()
                supervisor.states.forget_jumps()
            if len(heartbeat.disturbance) == supervisor.arm.dof:
                supervisor.disturbance = np.nan_to_num(np.array(heartbeat.disturbance))
            supervisor.fault = heartbeat.fault
        if heartbeat.stalls != previous.stalls:
            self._publish_status()

    def _on_beat(self) -> None:
        if self._watch.expired(time.monotonic()):
            self._supervisor.take_over(self._held_command(), "the controller froze or died")
            self._publish_status()
            self._report()
        self._link.wait()
        if self._deadline < math.inf and self._finished():
            self._link.park()
            self.exit_status = 0

    def _held_command(self) -> Array:
        command = self._link.codec.decode(self._last_command) if self._last_command else None
        return self._link.sent if command is None else command

    def _finished(self) -> bool:
        if self._supervisor.commanding:
            return self._handover.done(time.monotonic())
        return not self._watch.armed or time.monotonic() > self._deadline

    def _publish_status(self) -> None:
        status = GuardStatus(taken_from=self._watch.taken_from, stalls=self._heartbeat.stalls)
        status.ready = self._heard and self._supervisor.has_states and self._deadline == math.inf
        status.command = self._held_command().tolist()
        self._status.publish(status)

    def _report(self) -> None:
        values = {"realtime_priority": self._realtime}
        if self._handover.waiting:
            self._diagnostics.report(ERROR, AWAITING_SUPPORT, values)
        elif self._supervisor.commanding:
            self._diagnostics.report(ERROR, f"holding the arm: {self._supervisor.fault}", values)
        else:
            self._diagnostics.report(OK, "watching", values)


class GuardLink:
    """The controller's end: heartbeats, and silence once the guard has taken the arm."""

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
    def present(self) -> bool:
        """Whether a guard would take the arm, though it may have been asked to exit."""
        return self._lease.guard_absence < GUARD_TIMEOUT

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


def main() -> int:
    """Run the guard."""
    return run(lambda: [GuardNode()], shared_memory=False)
