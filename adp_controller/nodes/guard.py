"""The guard: a separate process that holds the arm when the controller no longer does."""

import logging
import math
import subprocess
import time

import numpy as np
from arm_learning.msg import GuardStatus, Heartbeat
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray

from adp_controller.nodes import diagnostics
from adp_controller.nodes.driver_link import DriverLink, go_realtime
from adp_controller.parameters import GUARD_PARAMETERS
from adp_controller.profile import load_profile
from adp_controller.safety.supervisor import Supervisor
from adp_controller.safety.watch import BEAT, STATUS_PERIOD, Watch
from arm_core import topics
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, node_task, run

PRIORITY = 47  # below the controller, whose answer to each state must not wait for ours
# Seconds from a signal until it exits whatever happens, and the part of them for the handover.
EXIT_TIME, HANDOVER_TIME = 12.0, 5.0
UNHELD = "guard: no handover took place, so the arm has only a constant torque now, and may sink"


class GuardNode(Node, Stoppable):
    """Silent until a controller that was commanding falls silent. It is the last to exit."""

    def __init__(self) -> None:
        super().__init__("guard")
        settings = declare(self, GUARD_PARAMETERS)
        self._profile = profile = load_profile(settings.profile)
        self._supervisor = Supervisor(node_task(self, settings.task).arm, profile)
        self._link = DriverLink(self, self._supervisor, profile)
        self._link.listen()
        self._watch = Watch()
        self._heartbeat = Heartbeat()
        self._heard = False
        self._last_command = b""
        self._deadline = math.inf
        self._handover: subprocess.Popen[bytes] | None = None

        self._diagnostics = diagnostics.Diagnostics(self)
        self._status = self.create_publisher(GuardStatus, topics.GUARD, qos.COMMANDS)
        self.create_subscription(Heartbeat, topics.HEARTBEAT, self._on_heartbeat, qos.STATES)
        self.create_subscription(
            Float64MultiArray, profile.commands_topic, self._on_command, qos.STATES, raw=True
        )
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(BEAT, self._on_beat, clock=steady)
        self.create_timer(STATUS_PERIOD, self._publish_status, clock=steady)
        self.create_timer(diagnostics.PERIOD, self._report, clock=steady)
        self._realtime = go_realtime(PRIORITY)

    def on_stop_request(self) -> None:
        self._deadline = time.monotonic() + EXIT_TIME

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
            if self._supervisor.stop and not (self._handover and self._handover.returncode == 0):
                logging.getLogger(__name__).warning(UNHELD)
            self.exit_status = 0

    def _held_command(self) -> np.ndarray:
        command = self._link.codec.decode(self._last_command) if self._last_command else None
        return self._link.sent if command is None else command

    def _finished(self) -> bool:
        """After a signal: bring the arm to rest, and then hand it over if the profile says how."""
        stop, left = self._supervisor.stop, self._deadline - time.monotonic()
        if not self._watch.armed or left < 0:
            return True
        if stop is None or not (stop.at_rest or left < HANDOVER_TIME):
            return False
        if not self._profile.handover:
            return True
        if self._handover is None:
            self._handover = subprocess.Popen(["chrt", "--other", "0", *self._profile.handover])
        return self._handover.poll() is not None

    def _publish_status(self) -> None:
        status = GuardStatus(taken_from=self._watch.taken_from, stalls=self._heartbeat.stalls)
        status.ready = self._heard and self._supervisor.has_states and self._deadline == math.inf
        status.command = self._held_command().tolist()
        self._status.publish(status)

    def _report(self) -> None:
        values = {"realtime_priority": self._realtime}
        if self._supervisor.commanding:
            message = f"holding the arm: {self._supervisor.fault}"
            self._diagnostics.report(diagnostics.ERROR, message, values)
        else:
            self._diagnostics.report(diagnostics.OK, "watching", values)


def main() -> int:
    """Run the guard."""
    return run(lambda: [GuardNode()], shared_memory=False)
