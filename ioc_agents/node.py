"""The agents as ROS nodes. One process hosts one or several, each under its own name."""

import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message

from arm_core import topics
from arm_core.errors import InputError
from arm_core.inputs import parse_yaml, within
from arm_core.model.task import Task
from arm_core.ros import qos
from arm_core.ros.node import declare, node_task, run
from arm_core.task_file import make_task
from arm_learning import msg
from ioc_agents.agent import Agent
from ioc_agents.conversion import from_consensus, to_consensus, to_estimate
from ioc_agents.graph import make_graph
from ioc_agents.intake import LiveIntake, share_recording
from ioc_agents.message import Drop
from ioc_agents.parameters import PARAMETERS
from ioc_agents.tick_queue import TickQueue

IDLE_PERIOD = 1.0  # seconds between the rounds of a settled agent
INTAKE_PERIOD = 0.1
REPORT_PERIOD = 0.2  # the least seconds between estimates that differ only in their numbers

# The protocols repair any loss, so a short queue will do.
CONSENSUS = QoSProfile(depth=10)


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
