"""What a consensus protocol must do, and what its agents say to each other."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Generic, TypeVar

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from ioc_agents.estimator import Estimate, estimate
from ioc_agents.graph import Graph
from ioc_agents.segments import Segment

Data = TypeVar("Data")
Answer = TypeVar("Answer")


class Drop(Enum):
    """Why a message, or an entry in it, was not used."""

    OTHER_FORMAT = "other_format"
    OTHER_TASK = "other_task"
    NOT_A_NEIGHBOUR = "not_a_neighbour"
    OLD_VERSION = "old_version"
    WRONG_SIZE = "wrong_size"
    NOT_FINITE = "not_finite"


@dataclass(frozen=True, eq=False)
class Content:
    """The part of a message that belongs to the protocol."""

    values: Array = field(default_factory=lambda: np.empty(0))
    digest: int = 0
    headers: Sequence[int] = ()
    inventory: Sequence[int] = ()


class Protocol(ABC, Generic[Data, Answer]):
    """One agent's side of a protocol. It knows nothing of clocks or of how messages travel.

    `Data` is a demonstration as the estimator takes it, and `Answer` is what that finds.

    Args:
        memory: How many live demonstrations each agent keeps: the newest.

    Attributes:
        period: Seconds between rounds in a live network.
        own: Each demonstration that this agent holds, by key.
    """

    period: ClassVar[float] = 0.02

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        self.task, self.graph, self.agent, self.memory = task, graph, agent, memory
        self.own: dict[int, Data] = {}
        self._alone: tuple[list[int], Answer] | None = None

    @abstractmethod
    def add(self, key: int, demonstration: Data, live: bool) -> None:
        """Take on one demonstration. A live one is forgotten after `memory` newer ones."""

    def remove(self, key: int) -> None:
        """Take back one of the agent's own demonstrations, where the protocol can."""
        raise NotImplementedError

    @abstractmethod
    def receive(self, sender: int, content: Content) -> Drop | None:
        """Take in a neighbour's finite numbers, or say why not."""

    @abstractmethod
    def step(self) -> Content:
        """Do one round's work, and return what to tell the neighbours."""

    @abstractmethod
    def estimate(self) -> Answer:
        """The present answer, from all agents' data."""

    @abstractmethod
    def fit_alone(self, demonstrations: Sequence[Data]) -> Answer:
        """The answer from the agent's own demonstrations."""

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

    def alone(self) -> Answer:
        """What the agent could tell without its neighbours."""
        keys = sorted(self.own)
        if self._alone is None or self._alone[0] != keys:
            self._alone = keys, self.fit_alone([self.own[key] for key in keys])
        return self._alone[1]


class SegmentProtocol(Protocol[Sequence[Segment], Estimate]):
    """A protocol that finds the weights of an explicit cost, from segments of optimal motions."""

    def fit_alone(self, demonstrations: Sequence[Sequence[Segment]]) -> Estimate:
        return estimate(self.task, [segment for each in demonstrations for segment in each])

    def fitted(self) -> list[Motion]:
        """The optimal motion nearest to each own segment, if the protocol fits any."""
        return []
