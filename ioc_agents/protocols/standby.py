"""Gossip in which agents also share their segments, so that any can stand in for any other."""

from collections.abc import Sequence

from arm_core.model.task import Task
from ioc_agents.estimator import LocalFit
from ioc_agents.graph import Graph
from ioc_agents.message import Content
from ioc_agents.protocols.gossip import PATIENCE, Gossip
from ioc_agents.protocols.ledger import Entry
from ioc_agents.protocols.packing import pack_segments, unpack_segments
from ioc_agents.protocols.staleness import is_stale
from ioc_agents.segments import Segment


class Standby(Gossip):
    """A summary lies under an even key, and a copy of its segments under the next.

    A summary holds only near the point where it was made. When nobody renews one, the running
    agents nearest to its owner do so from the copy, until the network has settled.
    """

    entries_per_demonstration = 2

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        super().__init__(task, graph, agent, memory)
        self._turns = {owner: PATIENCE + 2 * hops for owner, hops in graph.hops_from(agent).items()}
        self._patience += max(self._turns.values())

    def add(self, key: int, segments: Sequence[Segment], live: bool) -> None:
        key = 2 * key % 2**64
        super().add(key, segments, live)
        if key + 1 not in self._ledger.entries:
            self._ledger.add(key + 1, self.agent, live, pack_segments(segments))

    def step(self) -> Content:
        if self.settled:
            self._fits = {key: self._fits[key] for key in self.own}
        elif self._undisturbed and self._quiet_rounds >= PATIENCE:
            self._stand_in()
        return super().step()

    def _stand_in(self) -> None:
        point = self.estimate().point
        for entry in self._summaries():
            copy = self._ledger.entries.get(entry.key + 1)
            due = entry.key not in self._fits and self._quiet_rounds >= self._turns[entry.owner]
            if copy and due and is_stale(self.task, entry.values, point):
                segments = unpack_segments(copy.values, self.task.arm.dof) or []
                self._fits[entry.key] = LocalFit(self.task, segments)

    def _summaries(self) -> list[Entry]:
        return [entry for entry in super()._summaries() if entry.key % 2 == 0]

    def _well_sized(self, entry: Entry) -> bool:
        if entry.key % 2:
            return unpack_segments(entry.values, self.task.arm.dof) is not None
        return entry.owner in self._turns and super()._well_sized(entry)
