"""A whole network of agents in one process, in synchronous rounds, without ROS."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.progress import progress_bar
from ioc_agents.agent import Agent
from ioc_agents.graph import Graph
from ioc_agents.protocols.base import SegmentProtocol
from ioc_agents.protocols.gossip import Gossip

MAX_ROUNDS = 200_000


class Network:
    """Agents that share out `segments` in turn. Each segment counts as one demonstration.

    Args:
        segments: Or, if the task is to be learned from people, their prepared demonstrations.
        loss: The chance that a message misses a neighbour.

    Attributes:
        agents: Those that are running, by number.
    """

    def __init__(
        self,
        task: Task,
        segments: Sequence[Any],
        graph: Graph,
        protocol: str = "gossip",
        loss: float = 0.0,
        group: int | None = None,
    ) -> None:
        self.owners = [index % graph.agents for index in range(len(segments))]
        self.agents = {i: Agent(task, graph, i, protocol, group=group) for i in range(graph.agents)}
        for index, (owner, segment) in enumerate(zip(self.owners, segments, strict=True)):
            self.agents[owner].protocol.add(
                index, segment if task.from_people else [segment], live=False
            )
        solved: dict[int, Any] = {}  # equal ledgers need only one solve
        for agent in self.agents.values():
            if isinstance(agent.protocol, Gossip):
                agent.protocol.solved = solved
        self.loss = loss
        self.rounds = 0
        self._random = np.random.default_rng(0)

    def step(self) -> None:
        """One round: every agent speaks, and then every agent listens."""
        self.rounds += 1
        for message in [agent.step() for agent in self.agents.values()]:
            for neighbour in self.agents[message.sender].neighbours:
                lost = self.loss and self._random.random() < self.loss
                if neighbour in self.agents and not lost:
                    self.agents[neighbour].receive(message)

    @property
    def in_step(self) -> bool:
        """Whether all agents know the same."""
        return len({agent.protocol.digest for agent in self.agents.values()}) == 1

    @property
    def finished(self) -> bool:
        """Whether all agents have settled on one answer."""
        return self.in_step and all(agent.protocol.settled for agent in self.agents.values())

    @property
    def bytes_sent(self) -> int:
        """Over all edges, in both directions."""
        return sum(agent.bytes_sent for agent in self.agents.values())

    def estimates(self) -> list[Any]:
        """Each agent's present answer."""
        return [agent.protocol.estimate() for agent in self.agents.values()]


@dataclass(frozen=True, eq=False)
class NetworkRun:
    """How a network ended, and how it got there.

    Attributes:
        estimates: Each agent's `Estimate`, or `Fit` if learned from people. With `gossip`, an
            estimate's `segments` are in the order given.
        owners: The agent that held each segment.
        history: (len(history_rounds), agents, r) weights, from round 0. Long runs are thinned.
            A fit from people has no weights until the end.
    """

    estimates: list[Any]
    owners: list[int]
    history: Array
    history_rounds: list[int]
    rounds: int
    bytes_sent: int
    agents: list[Agent]

    @cached_property
    def alone(self) -> list[Any]:
        """What each agent could tell from its own segments."""
        return [agent.protocol.alone() for agent in self.agents]

    @property
    def fitted(self) -> list[Motion]:
        """The agents' fitted motions, in the order of the segments; none if they fit none."""
        protocols = [agent.protocol for agent in self.agents]
        own = [iter(p.fitted() if isinstance(p, SegmentProtocol) else ()) for p in protocols]
        return [motion for owner in self.owners if (motion := next(own[owner], None))]


def run_network(
    task: Task,
    segments: Sequence[Any],
    graph: Graph,
    protocol: str = "gossip",
    group: int | None = None,
) -> NetworkRun:
    """Run a `Network` until it has finished, or for `MAX_ROUNDS`."""
    network = Network(task, segments, graph, protocol, group=group)
    history: dict[int, list[Array]] = {}
    next_look = np.inf if task.from_people else 0.0
    with progress_bar("Agreeing", " rounds") as progress:
        while not network.finished and network.rounds < MAX_ROUNDS:
            # Once their first summaries have spread, agents differ only while news is on its way.
            spreading = network.rounds < graph.diameter
            if network.rounds >= next_look and (spreading or network.in_step):
                history[network.rounds] = [estimate.weights for estimate in network.estimates()]
                # A look costs every agent a solve, so a larger network gets fewer.
                next_look = network.rounds * (1 + graph.agents / 200)
            network.step()
            progress.update()
    estimates = network.estimates()
    if problem := getattr(network.agents[0].protocol, "problem", ""):
        raise InputError(problem)
    history[network.rounds] = [(e.primitive if task.from_people else e).weights for e in estimates]
    return NetworkRun(
        estimates,
        network.owners,
        np.array(list(history.values())),
        list(history),
        network.rounds,
        network.bytes_sent,
        list(network.agents.values()),
    )
