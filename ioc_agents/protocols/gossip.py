"""The default protocol: pass on every segment's summary, and let each agent solve the stack."""

from collections.abc import Sequence

import numpy as np

from arm_core.model.motion import Motion
from arm_core.model.task import Task
from ioc_agents.estimator import (
    MAX_PASSES,
    Estimate,
    LocalFit,
    as_failed,
    combine,
    is_misleading,
    is_stale,
    row_width,
)
from ioc_agents.estimator.result import POOR_FIT
from ioc_agents.graph import Graph
from ioc_agents.protocols.base import Content, Drop, SegmentProtocol
from ioc_agents.protocols.ledger import PATIENCE, Entry, Ledger
from ioc_agents.segments import Segment, pack_segments, unpack_segments

REACH = 4.0  # half-widths of an agent's own intervals, within which one step finds its own answer


class Gossip(SegmentProtocol):
    """The central estimator's loop, with its rows in a ledger that all agents share.

    Whenever a round brings no news, an agent summarises its own segments again at the point that
    the ledger gives. Equal ledgers give equal estimates, to the last bit.

    Attributes:
        solved: The newest estimate, by the ledger's digest. Agents of one process may share it.
    """

    entries_per_demonstration = 1

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        super().__init__(task, graph, agent, memory)
        window = memory * self.entries_per_demonstration
        self._ledger = Ledger(graph.neighbours[agent], window, self._well_sized)
        self._width, self._patience = row_width(task), PATIENCE + graph.diameter
        self._fits: dict[int, LocalFit] = {}
        self.solved: dict[int, Estimate] = {}
        self._combined: tuple[int, Estimate] | None = None
        self._near: tuple[list[Entry], Estimate] | None = None
        self._keys: set[int] = set()
        self._passes_left = self._spare_passes = 0  # the spare ones follow a write-off
        self._rounds_since_pass = -1  # the point-free rows go out in the first round
        self._quiet_rounds = self._last_digest = 0

    def add(self, key: int, segments: Sequence[Segment], live: bool) -> None:
        self.own[key], self._fits[key] = segments, LocalFit(self.task, segments)
        if key not in self._ledger.entries:
            self._ledger.add(key, self.agent, live, self._fits[key].summarise().ravel())
        self._follow_keys()

    def receive(self, sender: int, content: Content) -> Drop | None:
        return self._ledger.receive(sender, content)

    def step(self) -> Content:
        self._rounds_since_pass += 1
        self._quiet_rounds += 1
        self._follow_keys()
        if self._undisturbed and self._quiet_rounds == self._patience:
            self._write_off()
            self._passes_left, self._spare_passes = self._passes_left + self._spare_passes, 0
        if self._undisturbed:
            self._summarise_again()
        if self.digest != self._last_digest:
            self._last_digest, self._quiet_rounds = self.digest, 0
        return self._ledger.speak()

    def estimate(self) -> Estimate:
        if self._combined is None or self._combined[0] != self.digest:
            if self.digest not in self.solved:
                self.solved.clear()
                self.solved[self.digest] = self._combine(self._summaries())
            self._combined = self.digest, self.solved[self.digest]
        return self._combined[1]

    def alone(self) -> Estimate:
        """One Gauss-Newton step from the common point, unless the own data lies far from it."""
        own = [entry for entry in self._summaries() if entry.key in self.own]
        if self._near is None or self._near[0] != own:
            self._near = own, self._combine(own, REACH)
        near = self._near[1]
        return super().alone() if self.settled and near.status == POOR_FIT else near

    def fitted(self) -> list[Motion]:
        return [motion for key in self.own for motion in self._fits[key].motions()]

    @property
    def settled(self) -> bool:
        if not (self._undisturbed and self._quiet_rounds and self._ledger.in_step):
            return False
        return self.estimate().settled or self._quiet_rounds > self._patience

    @property
    def digest(self) -> int:
        return self._ledger.digest

    @property
    def demonstrations(self) -> int:
        return len(self._summaries())

    @property
    def _undisturbed(self) -> bool:
        """No news in the last round, and the last pass has had time to cross the graph."""
        return self.digest == self._last_digest and self._rounds_since_pass > self.graph.diameter

    def _summaries(self) -> list[Entry]:
        return [entry for _, entry in sorted(self._ledger.entries.items())]

    def _well_sized(self, entry: Entry) -> bool:
        return len(entry.values) % self._width == 0

    def _follow_keys(self) -> None:
        """New data earns new passes, and what the ledger has forgotten goes here too."""
        if self._ledger.entries.keys() != self._keys:
            self._keys = set(self._ledger.entries)
            # Rows arrive out of step, so agents may need more passes than the central loop does.
            self._passes_left, self._spare_passes = 2 * MAX_PASSES, MAX_PASSES
        for key in self._fits.keys() - self._keys:
            self.own.pop(key, None)
            del self._fits[key]

    def _summarise_again(self) -> None:
        if self._fits and self._passes_left and not self.estimate().settled:
            point, entries = self.estimate().point, self._ledger.entries
            stale = [key for key in self._fits if is_stale(self.task, entries[key].values, point)]
            if stale:
                self._passes_left, self._rounds_since_pass = self._passes_left - 1, 0
            for key in stale:
                self._ledger.renew(key, self._fits[key].summarise(point).ravel())

    def _write_off(self) -> None:
        """Rows that nobody renews must not pull the answer from a point where they do not hold."""
        answer, entries = self.estimate(), self._summaries()
        if answer.settled:
            return
        fresh = [e for e in entries if not is_stale(self.task, e.values, answer.point)]
        witness = self._combine(fresh, reach=1.0)
        for entry in entries:
            if entry not in fresh and is_misleading(self.task, entry.values, answer, witness):
                self._ledger.amend(entry.key, as_failed(self.task, entry.values))

    def _combine(self, entries: list[Entry], reach: float | None = None) -> Estimate:
        rows = np.concatenate([np.empty(0), *(entry.values for entry in entries)])
        return combine(self.task, rows.reshape(-1, self._width), reach=reach)


class Standby(Gossip):
    """Gossip in which agents also share their segments, so that any can stand in for any other.

    A summary lies under an even key, and a copy of its segments under the next.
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
