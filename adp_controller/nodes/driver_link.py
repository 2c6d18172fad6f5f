"""The seam between a supervisor and a driver's two topics."""

import contextlib
import gc
import os
import time
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from adp_controller.profile import Profile
from adp_controller.safety.supervisor import Supervisor
from adp_controller.safety.watch import Stopwatch
from adp_controller.wire import CommandCodec, StateReader
from arm_core.arrays import Array
from arm_core.ros import qos


class DriverLink:
    """Feeds states to a supervisor and sends its commands.

    Args:
        may_send: Asked, with the monotonic time, at the last moment before a command goes out.
        after_state: Called once a state is answered, for work that need not delay the command.

    Attributes:
        stamp: The last state's stamp, as seconds and nanoseconds.
        latency: Seconds from the start of the last state's callback to its command.
    """

    def __init__(
        self,
        node: Node,
        supervisor: Supervisor,
        profile: Profile,
        may_send: Callable[[float], bool] = lambda _: True,
        after_state: Callable[[], None] = lambda: None,
    ) -> None:
        self._node, self._supervisor, self._profile = node, supervisor, profile
        self._may_send, self._after_state = may_send, after_state
        self.reader = StateReader(supervisor.arm.joints)
        self.codec = CommandCodec(supervisor.arm.joints, profile.joints)
        self.commands = node.create_publisher(
            Float64MultiArray, profile.commands_topic, qos.COMMANDS
        )
        self._publish = self.commands.handle.publish_raw  # without the wrapper's checks
        self.stamp = (0, 0)
        self.latency = 0.0
        self.sent: Array = supervisor.output.command
        self._origin: int | None = None
        self._stopwatch = Stopwatch()
        self.now: Callable[[], float] = time.monotonic
        if node.get_parameter("use_sim_time").value:
            self.now = lambda: node.get_clock().now().nanoseconds / 1e9

    def listen(self, quality: QoSProfile = qos.STATES) -> None:
        """Start to take states."""
        topic = self._profile.states_topic
        self._node.create_subscription(JointState, topic, self._on_state, quality, raw=True)

    def wait(self) -> None:
        """Call this every `BEAT`, so that states that stop are noticed."""
        wall_time = time.monotonic()
        elapsed = self._stopwatch.lap(self.now())
        if elapsed > 0 and self._may_send(wall_time):
            self._send(self._supervisor.wait(elapsed, wall_time))

    def park(self) -> None:
        """Leave the driver with the torque that holds the arm, and see that it gets there."""
        time.sleep(self._supervisor.limits.period)
        self._send(self._supervisor.park(time.monotonic()))
        time.sleep(0.02)

    def _on_state(self, raw: bytes) -> None:
        wall_time = time.monotonic()
        state = self.reader.read(raw)
        if state is None or (self._supervisor.commanding and not self._may_send(wall_time)):
            return
        self.stamp, position, velocity = state
        seconds, nanoseconds = self.stamp
        now = stamp = self.now()
        if seconds or nanoseconds:
            if self._origin is None:  # whole epoch seconds would cost a float its last digits
                self._origin = seconds
            stamp = seconds - self._origin + nanoseconds * 1e-9
        if self._send(self._supervisor.answer(stamp, now, position, velocity, wall_time)):
            self.latency = time.monotonic() - wall_time
            self._after_state()

    def _send(self, command: Array | None) -> bool:
        if command is None:
            return False
        raw = self.codec.encode(command)
        if not self._may_send(time.monotonic()):
            self._supervisor.output.command = self.sent
            return False
        self._publish(raw)
        self.sent = command
        return True


def go_realtime(priority: int) -> bool:
    """Put our threads ahead of ordinary processes, if we may, and spare them long collections.

    ros2_control's loop runs at priority 50, and stays ahead of us.
    """
    gc.collect()
    gc.freeze()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(PermissionError, ProcessLookupError):
            os.sched_setscheduler(int(thread), os.SCHED_FIFO, os.sched_param(priority))
    return os.sched_getscheduler(0) == os.SCHED_FIFO
