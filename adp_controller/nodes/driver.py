"""The seam to a driver: its two topics, and what the ROS graph says of who else is on them."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from rcl_interfaces.srv import GetParameters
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

GUARD = "guard"
ANSWER_TIME = 2.0  # seconds for which a listener that has not answered holds up the activation

Answer = tuple[tuple[str, ...], str]


class DriverLink:
    """Feeds states to a supervisor and sends its commands.

    Args:
        may_send: Asked, with the monotonic time, at the last moment before a command goes out.
        after_state: Called once a state is answered, for work that need not delay the command.

    Attributes:
        stamp: The last state's stamp, as seconds and nanoseconds.
        slowest: The most seconds from the start of a state's callback to its command.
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
        self.slowest = 0.0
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
            self.slowest = max(self.slowest, time.monotonic() - wall_time)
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
        if "sensor_msgs/msg/JointState" in kinds and node.count_publishers(topic):
            return f"there are some on '{topic}', so check the namespace and `states_topic`"
    return ""


class DriverCheck:
    """Asks ros2_control's forward controller what it does with commands.

    Commands carry no names. In the wrong order they throw the arm about, and so would the stop's.
    So one listener must confirm the order, or else the profile; and none may contradict it.
    """

    def __init__(self, node: Node, profile: Profile) -> None:
        self._node, self._profile = node, profile
        self._questions: dict[tuple[str, bytes], _Question] = {}

    def refusal(self) -> str:
        """Why the listeners' answers forbid activation, or "". Call it until they have come."""
        answers = {}
        for info in _listeners(self._node, self._profile.commands_topic):
            name = f"/{info.node_namespace.strip('/')}/{info.node_name}".replace("//", "/")
            identity = name, bytes(info.endpoint_gid)
            if identity not in self._questions:
                self._questions[identity] = _Question(self._node, name)
            answers[name] = self._questions[identity].answer()
        return order_refusal(self._profile, answers)


def order_refusal(profile: Profile, answers: dict[str, Answer | None]) -> str:
    """Judge each listener's joints and interface: empty if it has none, None if still awaited."""
    for name, answer in answers.items():
        if answer is None:
            return f"asking '{name}' for the order of its joints"
        joints, interface = answer
        if joints and interface not in ("effort", "torque", ""):
            return f"'{name}' would take the torques as {interface}; use an effort controller"
        if joints and joints != profile.joints:
            return f"the profile's `joints` must be those of '{name}': [{', '.join(joints)}]"
    if profile.joint_order_checked or any(answer and answer[0] for answer in answers.values()):
        return ""
    return (
        f"no listener ({', '.join(answers)}) tells the order of its joints. Check that the driver "
        f"takes torques for [{', '.join(profile.joints)}], in that order, and then write "
        "`joint_order_checked: true` in the profile"
    )


class _Question:
    def __init__(self, node: Node, name: str) -> None:
        self._client = node.create_client(GetParameters, f"{name}/get_parameters")
        self._deadline = time.monotonic() + ANSWER_TIME
        self._asked: list[Any] = []

    def answer(self) -> Answer | None:
        """Early requests can get lost, so it asks again, and takes an answer however late."""
        for future in self._asked:
            if future.done():
                values = future.result().values
                if len(values) < 2:
                    return (), ""
                return tuple(values[0].string_array_value), values[1].string_value
        if self._client.service_is_ready() and len(self._asked) < 100:
            request = GetParameters.Request(names=["joints", "interface_name"])
            self._asked.append(self._client.call_async(request))
        return None if time.monotonic() < self._deadline else ((), "")


def _listeners(node: Node, topic: str) -> list[Any]:
    """The subscriptions that may act on the commands."""
    everyone = node.get_subscriptions_info_by_topic(node.resolve_topic_name(topic))
    return [i for i in everyone if i.node_name != GUARD and "recorder" not in i.node_name]
