"""The agents as ROS nodes. One process hosts one or several, each under its own name."""

import sys
import threading
import time
from array import array
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message

from arm_core import topics
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import parse_yaml, within
from arm_core.model.task import Task
from arm_core.ros import qos
from arm_core.ros.node import declare, node_task, run, waiting_messages
from arm_core.task_file import make_task
from arm_learning import msg
from ioc_agents.agent import Agent, Message
from ioc_agents.graph import make_graph
from ioc_agents.intake import LiveIntake, share_recording
from ioc_agents.parameters import PARAMETERS
from ioc_agents.protocols.base import Content, Drop

IDLE_PERIOD = 1.0  # seconds between the rounds of a settled agent
INTAKE_PERIOD = 0.1
REPORT_PERIOD = 0.2  # the least seconds between estimates that differ only in their numbers
MOST_WAITING = 100_000  # over three minutes at 500 Hz
POLL_INTERVAL = 0.05

# The protocols repair any loss, so a short queue will do.
CONSENSUS = QoSProfile(depth=10)


class TickQueue:
    """Moves serialised ticks out of DDS on a thread of its own.

    Fast DDS holds 5,000 messages whatever the depth asked for, and a long fit outlasts those. An
    executor would wait for the interpreter's lock at each message, and fall behind the arm.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._ticks: deque[bytes] = deque(maxlen=MOST_WAITING)
        self._subscription = node.create_subscription(
            msg.Tracking, topics.TRACKING, lambda _: None, qos.LOSSLESS, raw=True
        )
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def drain(self) -> Iterator[bytes]:
        """The ticks that are waiting now, oldest first."""
        return (self._ticks.popleft() for _ in range(len(self._ticks)))

    def close(self) -> None:
        """End the thread and the node."""
        self._closed.set()
        self._thread.join()
        self._node.destroy_node()

    def _poll(self) -> None:
        while not self._closed.wait(POLL_INTERVAL):
            self._ticks.extend([tick for tick, _ in waiting_messages(self._subscription)])


class AgentNode(Node):
    """Runs rounds at the protocol's rate while there is work, and once a second otherwise.

    Args:
        first: Whether it is the process's first node, which serves the parameters.
        announces: Whether to log each settled answer.
    """

    def __init__(self, agent: Agent, intake: LiveIntake, first: bool, announces: bool) -> None:
        name = f"agent_{agent.number}"
        super().__init__(name, cli_args=_keeping(name), start_parameter_services=first)
        self.agent, self._intake, self._announces = agent, intake, announces
        self._voice = self.create_publisher(
            msg.Consensus, topics.consensus(agent.number), CONSENSUS
        )
        self._estimates = self.create_publisher(
            msg.Estimate, topics.estimate(agent.number), qos.LATCHED
        )
        for neighbour in agent.neighbours:
            self.create_subscription(
                msg.Consensus, topics.consensus(neighbour), self._listen, CONSENSUS
            )
        self._busy = self.create_timer(agent.protocol.period, self._round)
        self.create_timer(IDLE_PERIOD, self._idle_round)
        self._last_report = (False, 0.0)
        self._announced = ""
        self._ticks: TickQueue | None = None

    def follow_ticks(self, nodes: Mapping[int, "AgentNode"]) -> None:
        """Subscribe to the controller's ticks, on behalf of all the agents in this process."""
        name = f"{self.get_name()}_ticks"
        listener = Node(name, cli_args=_keeping(name), start_parameter_services=False)
        self._ticks = ticks = TickQueue(listener)

        def deal_out() -> None:
            for tick in ticks.drain():
                if agent := self._intake.take(tick):
                    nodes[agent.number].wake()

        self.create_timer(INTAKE_PERIOD, deal_out)

    def destroy_node(self) -> None:
        if self._ticks:
            self._ticks.close()
        super().destroy_node()

    def wake(self) -> None:
        """Go back to fast rounds if there is work."""
        if self._busy.is_canceled() and not self.agent.protocol.settled:
            self._busy.reset()

    def _listen(self, sent: msg.Consensus) -> None:
        drop = self.agent.receive(from_consensus(sent))
        if drop not in (None, Drop.OLD_VERSION) and self.agent.dropped[drop] == 1:
            self.get_logger().warning(
                f"dropping messages from agent {sent.sender} ({drop.value}); all agents need the "
                "same release, task, agents, graph, protocol and memory"
            )
        self.wake()

    def _idle_round(self) -> None:
        if self._busy.is_canceled():
            self._round()

    def _round(self) -> None:
        self._voice.publish(to_consensus(self.agent.step()))
        settled = self.agent.protocol.settled
        if settled:
            self._busy.cancel()
        self.wake()
        was_settled, reported = self._last_report
        if settled or was_settled or time.monotonic() > reported + REPORT_PERIOD:
            self._report()
            self._last_report = settled, time.monotonic()

    def _report(self) -> None:
        estimate = to_estimate(self.agent)
        estimate.stamp = self.get_clock().now().to_msg()
        estimate.missed_ticks = self._intake.missed_ticks
        self._estimates.publish(estimate)
        if self._announces and estimate.settled:
            weights = ", ".join(map("{} {:.6g}".format, estimate.names, estimate.weights))
            answer = f"{estimate.status} from {estimate.demonstrations} motions: {weights}"
            if answer != self._announced:
                self._announced = answer
                self.get_logger().info(f"{answer}. {estimate.reason}")


def to_consensus(message: Message) -> msg.Consensus:
    """The message as it travels."""
    return msg.Consensus(
        format=message.format,
        sender=message.sender,
        session=message.session,
        round=message.round,
        digest=message.content.digest,
        headers=array("Q", message.content.headers),
        inventory=array("Q", message.content.inventory),
        values=_floats(message.content.values),
        fingerprint=message.fingerprint,
    )


def from_consensus(sent: msg.Consensus) -> Message:
    """The message as agents read it."""
    content = Content(np.array(sent.values), sent.digest, sent.headers, sent.inventory)
    return Message(sent.sender, sent.session, sent.round, sent.fingerprint, content, sent.format)


def to_estimate(agent: Agent) -> msg.Estimate:
    """All that the agent has to report, but for the stamp and the missed ticks."""
    protocol = agent.protocol
    estimate, alone = protocol.estimate(), protocol.alone()
    shared_goal = estimate.goals is not None and not protocol.task.goal_per_motion
    return msg.Estimate(
        agent=agent.number,
        names=estimate.names,
        weights=_floats(estimate.weights),
        lower=_floats(estimate.intervals[:, 0]),
        upper=_floats(estimate.intervals[:, 1]),
        goals=_floats(estimate.goals) if shared_goal else [],
        status=estimate.status,
        reason=estimate.reason,
        alone_weights=_floats(alone.weights),
        alone_lower=_floats(alone.intervals[:, 0]),
        alone_upper=_floats(alone.intervals[:, 1]),
        alone_status=alone.status,
        alone_reason=alone.reason,
        demonstrations=protocol.demonstrations,
        own_demonstrations=len(protocol.own),
        settled=bool(protocol.settled),
        digest=protocol.digest,
        round=agent.round,
        bytes_sent=agent.bytes_sent,
        dropped_causes=[cause.value for cause in Drop],
        dropped_counts=[agent.dropped[cause] for cause in Drop],
    )


def _floats(values: Array | None) -> array:
    return array("d", np.asarray(values, dtype=float).tobytes())


def make_nodes() -> list[AgentNode]:
    """The agents that the parameters ask for. They subscribe to ticks last, when all is ready."""
    settings, task = _read_settings()
    graph = make_graph(settings.graph, settings.agents)
    numbers = range(settings.id, settings.id + settings.hosted)
    if numbers[-1] >= graph.agents:
        raise InputError(
            f"parameters 'id' and 'hosted': there is no agent {numbers[-1]}; "
            f"the {graph.agents} agents are numbered from 0"
        )
    agents = {i: Agent(task, graph, i, settings.protocol, settings.memory) for i in numbers}
    if settings.recording:
        share_recording(task, settings.recording, list(agents.values()))
    deserialise = partial(deserialize_message, message_type=msg.Tracking)
    intake = LiveIntake(task, agents, graph.agents, deserialise)
    nodes = {
        i: AgentNode(agent, intake, i == settings.id, bool(settings.recording))
        for i, agent in agents.items()
    }
    first = nodes[settings.id]
    declare(first, [replace(p, default=getattr(settings, p.name)) for p in PARAMETERS])
    if not settings.recording:
        first.follow_ticks(nodes)
    return list(nodes.values())


def _keeping(name: str) -> list[str]:
    """Arguments without which a launch file's name would go to every node of the process."""
    return ["--ros-args", "-r", f"__node:={name}"]


def _read_settings() -> tuple[SimpleNamespace, Task]:
    """An agent's name depends on its parameters, so a short-lived node reads them first."""
    reader = Node("ioc_agents", start_parameter_services=False, enable_rosout=False)
    try:
        settings = declare(reader, PARAMETERS)
        if bool(settings.task) == bool(settings.task_text):
            raise InputError("parameters 'task' and 'task_text': give exactly one of them")
        if settings.task:
            return settings, node_task(reader, settings.task).with_weights(None)
        with within("parameter 'task_text'"):
            return settings, make_task(parse_yaml(settings.task_text)).with_weights(None)
    finally:
        reader.destroy_node()


def main() -> int:
    """Run the agents until a signal."""
    return run(make_nodes)


if __name__ == "__main__":
    sys.exit(main())
