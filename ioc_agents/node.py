"""The agents as ROS nodes. One process hosts one or several, each under its own name."""

import sys
import time
from array import array
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile

from arm_core import topics
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import parse_yaml, within
from arm_core.model.primitive import DEFAULT_WEIGHTS
from arm_core.model.task import Task
from arm_core.ros import qos
from arm_core.ros.node import declare, node_task, run
from arm_core.task_file import make_task
from arm_learning import msg
from ioc_agents.agent import Agent, Message
from ioc_agents.estimator.result import POOR_FIT, UNIDENTIFIABLE, Estimate
from ioc_agents.feed import Feed, keeping
from ioc_agents.graph import make_graph
from ioc_agents.intake import share_recording
from ioc_agents.parameters import PARAMETERS
from ioc_agents.protocols.base import Content, Drop
from ioc_agents.protocols.passes import PassGossip

IDLE_PERIOD = 1.0  # seconds between the rounds of a settled agent
REPORT_PERIOD = 0.2  # the least seconds between estimates that differ only in their numbers

# The protocols repair any loss, so a short queue will do.
CONSENSUS = QoSProfile(depth=10)


class AgentNode(Node):
    """Runs rounds at the protocol's rate while there is work, and once a second otherwise.

    Args:
        first: Whether it is the process's first node, which serves the parameters.
        announces: Whether to log each settled answer.

    Attributes:
        feed: Where its demonstrations come from, unless that is a recording.
    """

    def __init__(self, agent: Agent, first: bool, announces: bool) -> None:
        name = f"agent_{agent.number}"
        super().__init__(name, cli_args=keeping(name), start_parameter_services=first)
        self.agent, self._first, self._announces = agent, first, announces
        self.feed: Feed | None = None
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

    def destroy_node(self) -> None:
        if self.feed and self._first:
            self.feed.queue.close()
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
                "same release, task, agents, graph, protocol, memory and group"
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
        if self.feed:
            estimate.missed_ticks = self.feed.intake.missed_ticks
            if silence := self.feed.silence:
                estimate.alone_reason = silence
                estimate.reason = estimate.reason if estimate.demonstrations else silence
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
    fields = _from_people if isinstance(protocol, PassGossip) else _from_segments
    alone = fields(protocol, protocol.alone(), True)
    return msg.Estimate(
        agent=agent.number,
        **fields(protocol, protocol.estimate(), False),
        **{
            f"alone_{name}": alone[name]
            for name in ("weights", "lower", "upper", "status", "reason")
        },
        demonstrations=protocol.demonstrations,
        own_demonstrations=len(protocol.own),
        settled=bool(protocol.settled),
        digest=protocol.digest,
        round=agent.round,
        bytes_sent=agent.bytes_sent,
        dropped_causes=[cause.value for cause in Drop],
        dropped_counts=[agent.dropped[cause] for cause in Drop],
    )


def _from_segments(protocol: Any, estimate: Estimate, alone: bool) -> dict[str, Any]:
    if estimate.status == POOR_FIT and not protocol.settled:  # only a finished fit can be poor
        estimate = replace(estimate, status=UNIDENTIFIABLE, reason="The fit is still running.")
    shared_goal = estimate.goals is not None and not protocol.task.goal_per_motion
    return {
        "names": estimate.names,
        "weights": _floats(estimate.weights),
        "lower": _floats(estimate.intervals[:, 0]),
        "upper": _floats(estimate.intervals[:, 1]),
        "goals": _floats(estimate.goals) if shared_goal else [],
        "status": estimate.status,
        "reason": estimate.reason,
    }


def _from_people(protocol: Any, fit: Any, alone: bool) -> dict[str, Any]:
    """These weights predict motions and have no intervals. The reason gives the held-out error."""
    from ioc_agents.people import WEIGHT_NAMES

    reason = progress_text(fit) if fit else "No demonstration has been shown."
    if not alone:
        reason = protocol.problem or reason
        if protocol.lost:
            reason += f" Left out, as their agents no longer answer: {protocol.lost} more."
    count = len(WEIGHT_NAMES)
    return {
        "names": list(WEIGHT_NAMES),
        "weights": _floats(fit.primitive.weights if fit else DEFAULT_WEIGHTS),
        "lower": _floats(np.zeros(count)),
        "upper": _floats(np.full(count, np.inf)),
        "status": fit.status if fit else UNIDENTIFIABLE,
        "reason": reason,
    }


def progress_text(fit: Any, ways_back: int = 0) -> str:
    """How many demonstrations a fit from people uses, and how well it predicts one left out.

    Args:
        ways_back: How many of the other moves are known to be such, and need no mention.
    """
    used, fumbled = len(fit.used), len(fit.fumbled)
    others = len(fit.orders) - used - fumbled - ways_back
    aside = [f"{fumbled} fumbled"] * bool(fumbled) + [f"{others} unlike them"] * bool(others)
    counted = f"{used} demonstration{'s' * (used != 1)}" + f" (and {', '.join(aside)})" * bool(
        aside
    )
    if not (score := fit.score):
        return f"{counted}; the held-out error needs a second."
    return (
        f"{counted}: held-out error {score.error:.4f} rad, {1e3 * score.tool_error:.1f} mm at the "
        f"tool; replaying the mean {score.mean_error:.4f} rad."
    )


def _floats(values: Array | None) -> array:
    return array("d", np.asarray(values, dtype=float).tobytes())


def host_agents(task: Task, settings: SimpleNamespace) -> list[AgentNode]:
    """The nodes of the agents that `settings` ask for, which are values of `PARAMETERS`."""
    graph = make_graph(settings.graph, settings.agents)
    numbers = range(settings.id, settings.id + settings.hosted)
    if numbers[-1] >= graph.agents:
        raise InputError(
            f"parameters 'id' and 'hosted': there is no agent {numbers[-1]}; "
            f"the {graph.agents} agents are numbered from 0"
        )
    common = (settings.protocol, settings.memory, settings.group or None)
    agents = [Agent(task, graph, number, *common) for number in numbers]
    if settings.recording:
        share_recording(task, settings.recording, agents)
    return [AgentNode(agent, agent is agents[0], bool(settings.recording)) for agent in agents]


def make_nodes() -> list[AgentNode]:
    """The agents that the parameters ask for. They subscribe last, when all is ready."""
    settings, task = _read_settings()
    nodes = host_agents(task, settings)
    declare(nodes[0], [replace(p, default=getattr(settings, p.name)) for p in PARAMETERS])
    if not settings.recording:
        Feed(nodes, settings, nodes[0].get_logger().warning)
    return nodes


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
