"""What a consensus protocol must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from arm_core.model.motion import Motion
from arm_core.model.task import Task
from ioc_agents.estimator import Estimate, estimate
from ioc_agents.graph import Graph
from ioc_agents.message import Content, Drop
from ioc_agents.segments import Segment


class Protocol(ABC):
    """One agent's side of a protocol. It knows nothing of clocks or of how messages travel.

    Args:
        memory: How many live demonstrations each agent keeps: the newest.

    Attributes:
        period: Seconds between rounds in a live network.
        own: The segments of each demonstration that this agent holds, by key.
    """

    period: ClassVar[float]

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        self.task, self.graph, self.agent, self.memory = task, graph, agent, memory
        self.own: dict[int, Sequence[Segment]] = {}
        self._alone: tuple[list[int], Estimate] | None = None

    @abstractmethod
    def add(self, key: int, segments: Sequence[Segment], live: bool) -> None:
        """Take on one demonstration. A live one is forgotten after `memory` newer ones."""

    @abstractmethod
    def receive(self, sender: int, content: Content) -> Drop | None:
        """Take in a neighbour's finite numbers, or say why not."""

    @abstractmethod
    def step(self) -> Content:
        """Do one round's work, and return what to tell the neighbours."""

    @abstractmethod
    def estimate(self) -> Estimate:
        """The present answer, from all agents' data."""

    @property
    @abstractmethod
    def settled(self) -> bool:
        """Whether nothing that the agent knows of will change its answer."""

    @property
    def digest(self) -> int:
        """Settled agents with equal digests have finished."""
        return 0

    @property
    def demonstrations(self) -> int:
        """How many the agent knows its answer to cover."""
        return len(self.own)

    def fitted(self) -> list[Motion]:
        """The optimal motion nearest to each own segment, if the protocol fits any."""
        return []

    def alone(self) -> Estimate:
        """What the agent could tell without its neighbours."""
        keys = sorted(self.own)
        if self._alone is None or self._alone[0] != keys:
            self._alone = keys, estimate(self.task, [s for key in keys for s in self.own[key]])
        return self._alone[1]
