"""The live topic of a process of agents: the controller's ticks, or a guided arm's states."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from arm_core import topics
from arm_core.ros import qos
from arm_core.ros.node import waiting_messages
from arm_learning import msg
from ioc_agents.intake import LiveIntake

if TYPE_CHECKING:
    from ioc_agents.node import AgentNode

INTAKE_PERIOD = 0.1
MOST_WAITING = 100_000  # over three minutes at 500 Hz
POLL_INTERVAL = 0.05
SILENCE = 5.0  # seconds without data after which an agent says where it listens
DROP_SERVICE = "drop_demonstration"
# Best effort matches every driver, and every state counts.
GUIDED_STATES = QoSProfile(depth=qos.LOSSLESS.depth, reliability=ReliabilityPolicy.BEST_EFFORT)


class MessageQueue:
    """Moves a topic's serialised messages out of DDS on a thread of its own.

    Fast DDS holds 5,000 messages whatever the depth asked for, and a long fit outlasts those. An
    executor would wait for the interpreter's lock at each message, and fall behind the arm.

    Attributes:
        topic: Its full name.
    """

    def __init__(self, node: Node, kind: Any, topic: str, profile: QoSProfile) -> None:
        self._node = node
        self._waiting: deque[tuple[bytes, Any]] = deque(maxlen=MOST_WAITING)
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, profile, raw=True
        )
        self.topic = self._subscription.topic_name
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def drain(self) -> Iterator[tuple[bytes, float]]:
        """The messages that are waiting now, oldest first, and the second at which each left."""
        for _ in range(len(self._waiting)):
            message, info = self._waiting.popleft()
            yield message, info["source_timestamp"] / 1e9

    def close(self) -> None:
        """End the thread and the node."""
        self._closed.set()
        self._thread.join()
        self._node.destroy_node()

    def _poll(self) -> None:
        while not self._closed.wait(POLL_INTERVAL):
            self._waiting.extend(list(waiting_messages(self._subscription)))


class Feed:
    """The live topic, on behalf of all the agents in a process.

    Args:
        settings: With the agent node's `states_topic` and `glimpse`.
        say: Tells the user of repairs, of silence, and of a demonstration that was dropped.

    Attributes:
        intake: Turns the messages into the agents' demonstrations.
    """

    def __init__(
        self, nodes: Sequence["AgentNode"], settings: SimpleNamespace, say: Callable[[str], None]
    ) -> None:
        self._nodes, self._say, first = nodes, say, nodes[0]
        task, count = first.agent.protocol.task, first.agent.protocol.graph.agents
        agents = {node.agent.number: node.agent for node in nodes}
        self.intake: Any
        if task.from_people:
            from ioc_agents.guiding import StateIntake

            kind, topic, profile = JointState, settings.states_topic, GUIDED_STATES
            first.create_service(Trigger, DROP_SERVICE, self._on_drop)
        else:
            kind, topic, profile = msg.Tracking, topics.TRACKING, qos.LOSSLESS
        deserialise = partial(deserialize_message, message_type=kind)
        make_intake = (
            StateIntake if task.from_people else partial(LiveIntake, glimpse=settings.glimpse)
        )
        self.intake = make_intake(task, agents, count, deserialise)
        name = f"{first.get_name()}_ticks"
        listener = Node(name, cli_args=keeping(name), start_parameter_services=False)
        self.queue = MessageQueue(listener, kind, topic, profile)
        self._heard = self._finished = False
        self._next_complaint = time.monotonic() + SILENCE
        first.create_timer(
            INTAKE_PERIOD, self.deal_out, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        for node in nodes:
            node.feed = self

    @property
    def silence(self) -> str:
        """Why there has been no data, or "" if there has."""
        problem = self.intake.complaint if self._heard else "nothing has been published there"
        return problem and f"No data yet: listening on {self.queue.topic}, but {problem}."

    def deal_out(self) -> None:
        """Give the agents what has come."""
        for message, sent in self.queue.drain():
            self._heard = True
            self.intake.take(message, sent)
        if not self._finished:
            self.intake.poll()
        for note in self.intake.take_notes():
            self._say(f"{self.queue.topic}: {note}")
        # A controller publishes no ticks until it is activated, however long that takes.
        if self.silence and time.monotonic() > self._next_complaint and not self._awaits_go():
            self._next_complaint = math.inf
            self._say(self.silence)
        for node in self._nodes:
            node.wake()

    def _awaits_go(self) -> bool:
        expected = isinstance(self.intake, LiveIntake) and not self._heard
        return expected and self._nodes[0].count_publishers(self.queue.topic) > 0

    def finish(self) -> None:
        """Cut a person's moves a last time, and take no more."""
        if not self._finished:
            self.deal_out()
            self.intake.poll(at_once=True)
            self._finished = True

    def drop_last(self) -> tuple[bool, str]:
        """Take back a person's last demonstration. Return whether there was one, and a sentence."""
        self.deal_out()
        move = self.intake.drop_last()
        outcome = f"Dropped the one of {move.motion.label}." if move else "There is none to drop."
        self._say(outcome)
        return bool(move), outcome

    def _on_drop(self, _: Any, response: Any) -> Any:
        response.success, response.message = self.drop_last()
        return response


def keeping(name: str) -> list[str]:
    """Arguments without which a launch file's name would go to every node of the process."""
    return ["--ros-args", "-r", f"__node:={name}"]
