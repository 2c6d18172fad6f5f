"""The default protocol: pass on every segment's summary, and let each agent solve the stack."""

from collections.abc import Sequence

import numpy as np

from arm_model.arrays import Array
from arm_model.task import Task
from ioc_agents.estimator import MAX_PASSES, Estimate, LocalFit, combine, row_width
from ioc_agents.estimator.summary import Kind, read_rows
from ioc_agents.graph import Graph
from ioc_agents.message import Content, Drop
from ioc_agents.protocols.base import Protocol
from ioc_agents.protocols.ledger import Ledger
from ioc_agents.segments import Segment

PATIENCE = 100  # quiet rounds after which rows that nobody renews count as final


class Gossip(Protocol):
    """The central estimator's loop, with its rows in a ledger that all agents share.

    Whenever a round brings no news, an agent summarises its own segments again at the point that
    the ledger gives. Equal ledgers give equal estimates, to the last bit.
    """

    period = 0.02

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        super().__init__(task, graph, agent, memory)
        self._width = row_width(task)
        self._ledger = Ledger(graph.neighbours[agent], memory, self._well_sized)
        self._fits: dict[int, LocalFit] = {}
        self._combined: tuple[int, Estimate] | None = None
        self._keys: set[int] = set()
        self._passes = self._rounds = self._quiet_rounds = self._last_digest = 0

    def add(self, key: int, segments: Sequence[Segment], live: bool) -> None:
        self.own[key], self._fits[key] = segments, LocalFit(self.task, segments)
        if key not in self._ledger.entries:
            self._ledger.add(key, self.agent, live, self._fits[key].summarise().ravel())

    def receive(self, sender: int, content: Content) -> Drop | None:
        return self._ledger.receive(sender, content)

    def step(self) -> Content:
        self._rounds += 1
        self._quiet_rounds += 1
        if self._ledger.entries.keys() != self._keys:
            self._keys, self._passes = set(self._ledger.entries), 0
            for key in self.own.keys() - self._keys:
                del self.own[key], self._fits[key]
        # The first rows are exact on exact data, so they get time to reach everybody.
        if self.digest == self._last_digest and self._rounds > self.graph.diameter:
            self._summarise_again()
        if self.digest != self._last_digest:
            self._last_digest, self._quiet_rounds = self.digest, 0
        return self._ledger.speak()

    def estimate(self) -> Estimate:
        if self._combined is None or self._combined[0] != self.digest:
            entries = sorted(self._ledger.entries.items())
            rows = np.concatenate([np.empty(0), *(entry.values for _, entry in entries)])
            self._combined = self.digest, combine(self.task, rows.reshape(-1, self._width))
        return self._combined[1]

    @property
    def settled(self) -> bool:
        quiet = self._quiet_rounds > 0 and self.digest == self._last_digest
        if not (quiet and self._ledger.in_step and self._rounds > self.graph.diameter):
            return False
        return self.estimate().settled or self._quiet_rounds > PATIENCE

    @property
    def digest(self) -> int:
        return self._ledger.digest

    @property
    def demonstrations(self) -> int:
        return len(self._ledger.entries)

    def _summarise_again(self) -> None:
        if not self._fits or self._passes >= 2 * MAX_PASSES or self.estimate().settled:
            return
        point = self.estimate().point
        stale = [key for key in self._fits if self._is_stale(key, point)]
        self._passes += bool(stale)
        for key in stale:
            self._ledger.renew(key, self._fits[key].summarise(point).ravel())

    def _is_stale(self, key: int, point: Array) -> bool:
        summaries = read_rows(self.task, self._ledger.entries[key].values)
        # A fit that failed before it had a point fails at every point.
        hopeless = (summaries["kind"] == Kind.FAILED) & ~summaries["point"].any(axis=1)
        movable = (summaries["kind"] != Kind.RESTING) & ~hopeless
        return bool(np.any(summaries["point"][movable] != point))

    def _well_sized(self, values: Array) -> bool:
        return len(values) % self._width == 0
