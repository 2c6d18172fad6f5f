"""Gossip for an estimator that works in passes over sums, as the one for people does.

Such an estimator is a generator. It yields a summary of the agent's own demonstrations, is sent
every agent's summary of that pass, and so on until it returns the answer. The central estimator is
the same generator with one agent, so the two differ by the order of additions alone.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.task import Task
from ioc_agents.graph import Graph
from ioc_agents.protocols.base import Answer, Content, Data, Drop, Protocol
from ioc_agents.protocols.ledger import PATIENCE, Entry, Ledger

PASSES = 256  # keys of the ledger for each agent: its roster, and then its summary of each pass
WHOLE = 2**52  # a float holds any whole number below this

# Each demonstration's `order`, by its key.
Share = dict[int, float]


@dataclass(frozen=True)
class Estimator(Generic[Data, Answer]):
    """What the protocols need to know of an estimator.

    Attributes:
        passes: Makes the generator, from an agent's demonstrations, which may be none.
        order: A demonstration's place among those shown.
        pack: A demonstration as finite floats, for `standby`.
        unpack: The reverse. It raises `ValueError` if the size is wrong.
    """

    passes: Callable[[Sequence[Data]], Generator[Array, Sequence[Array], Answer]]
    order: Callable[[Data], float]
    pack: Callable[[Data], Array]
    unpack: Callable[[Array], Data]


@dataclass(frozen=True)
class Roster:
    """Which demonstrations one run of one agent holds.

    Attributes:
        written: When it last changed, in microseconds.
        lost: Whether the others have given up waiting for that agent.
    """

    written: float
    lost: bool
    held: Share

    @classmethod
    def read(cls, values: Array) -> "Roster":
        pairs = values[2:].reshape(-1, 2).tolist()
        return cls(values[0], bool(values[1]), {int(key): order for key, order in pairs})

    def values(self) -> Array:
        return np.append([self.written, self.lost], sorted(self.held.items()))


class PassGossip(Protocol[Data, Answer | None]):
    """Agents run the passes in step, with their rosters and summaries in the ledger.

    The rosters say who counts which demonstration. A summary is labelled with the demonstrations
    that it is for, so any agent can replay the passes from the ledger, whoever has left since. When
    the demonstrations change, all start again from the first pass.

    Attributes:
        problem: Why there is no answer, once the passes have ended without one.
        lost: How many demonstrations are left out, because their agent stopped answering.
    """

    def __init__(
        self, task: Task, graph: Graph, agent: int, memory: int, estimator: Estimator[Data, Answer]
    ) -> None:
        super().__init__(task, graph, agent, memory)
        self.estimator, self.problem, self.lost = estimator, "", 0
        self._ledger = Ledger(graph.neighbours[agent], memory, self._well_sized)
        self._self = secrets.randbits(56) * PASSES  # a restarted agent is a new one
        self._live: list[int] = []
        self._answer: Answer | None = None
        self._covered = 0
        self._rosters: dict[int, Roster] = {}
        self._shares: dict[int, Share] = {}
        self._labels: dict[int, int] = {}
        self._run: Generator[Array, Sequence[Array], Answer] | None = None
        self._summary: Array = np.empty(0)
        self._read: list[list[Entry]] = []
        self._finished = False
        self._awaited: list[int] = []
        self._patience = PATIENCE + graph.diameter
        self._quiet_rounds = self._rounds_since_roster = self._last_digest = 0

    def add(self, key: int, demonstration: Data, live: bool) -> None:
        if live and key % WHOLE not in self.own:
            self._live.append(key % WHOLE)
        self.own[key % WHOLE] = demonstration
        self._quiet_rounds = 0
        if len(self._live) > self.memory:
            self.remove(self._live[0])

    def remove(self, key: int) -> None:
        """Take back one of the agent's own demonstrations."""
        self.own.pop(key % WHOLE, None)
        self._live = [other for other in self._live if other != key % WHOLE]
        self._quiet_rounds = 0

    def receive(self, sender: int, content: Content) -> Drop | None:
        return self._ledger.receive(sender, content)

    def step(self) -> Content:
        self._quiet_rounds += 1
        self._rounds_since_roster += 1
        if self._awaited and self._quiet_rounds > self._patience:
            self._give_up()
        self._write_roster()
        if self.digest != self._last_digest:
            self._follow_ledger()
        # Rosters get time to cross the graph, or each agent would begin with a fit of its own.
        while not self._finished and self._rounds_since_roster > self.graph.diameter:
            if not self._advance():
                break
        if self.digest != self._last_digest:
            self._last_digest, self._quiet_rounds = self.digest, 0
        return self._ledger.speak()

    def estimate(self) -> Answer | None:
        """The answer of the last passes that came to their end."""
        return self._answer

    def fit_alone(self, demonstrations: Sequence[Data]) -> Answer | None:
        return self._fit(demonstrations)[0]

    @property
    def settled(self) -> bool:
        quiet = self._quiet_rounds > 0 and self.digest == self._last_digest
        return self._finished and quiet and self._ledger.in_step

    @property
    def digest(self) -> int:
        return self._ledger.digest

    @property
    def demonstrations(self) -> int:
        return self._covered

    def _fit(self, demonstrations: Sequence[Data]) -> tuple[Answer | None, str]:
        """The passes of a single agent: their answer, or why there is none."""
        try:
            run = self.estimator.passes(demonstrations)
            summary = next(run)
            while True:
                summary = run.send([summary])
        except StopIteration as end:
            return end.value, ""
        except InputError as error:
            return None, str(error)

    def _well_sized(self, entry: Entry) -> bool:
        size = len(entry.values)
        return size > 0 and (entry.key % PASSES > 0 or size % 2 == 0)

    def _write_roster(self) -> None:
        held = {key: self.estimator.order(each) for key, each in self.own.items()}
        entry = self._ledger.entries.get(self._self)
        roster = Roster.read(entry.values) if entry else Roster(0, False, {})
        if roster.lost or roster.held != held:
            newest = max((other.written for other in self._rosters.values()), default=0)
            written = max(time.time_ns() // 1000, newest + 1)
            self._ledger.put(self._self, self.agent, Roster(written, False, held).values())

    def _follow_ledger(self) -> None:
        """Start again if the shares have changed, or a summary that was read already."""
        entries = self._ledger.entries
        rosters = {key: Roster.read(e.values) for key, e in entries.items() if key % PASSES == 0}
        labels = self._labels
        if rosters != self._rosters:
            if any(old.lost and not rosters[key].lost for key, old in self._rosters.items()):
                self._patience *= 2  # that agent was only slow
            self._rosters, self._shares, self._rounds_since_roster = rosters, _share(rosters), 0
            everything = sorted(item for share in self._shares.values() for item in share.items())
            common = _label(everything)
            labels = {key: _label((common, sorted(share))) for key, share in self._shares.items()}
            held = {key for roster in rosters.values() for key in roster.held}
            self.lost = len(held) - len(everything)
        renewed = any(entries[entry.key] is not entry for read in self._read for entry in read)
        if labels != self._labels or renewed:
            self._labels, self._run, self._read, self._awaited = labels, None, [], []
            self._finished = False

    def _advance(self) -> bool:
        """Say the agent's part of the present pass, and go on to the next if all others have."""
        try:
            if self._run is None:
                own = [self.own[key] for key in sorted(self._shares.get(self._self, ()))]
                self._run = self.estimator.passes(own)
                self._summary = next(self._run)
            number = len(self._read) + 1
            if self._self in self._labels and not self._has(self._self, number):
                values = np.append(self._labels[self._self], self._summary)
                self._ledger.put(self._self + number, self.agent, values)
            self._awaited = [key for key in self._labels if not self._has(key, number)]
            if self._awaited:
                return False
            self._read.append([self._ledger.entries[key + number] for key in self._labels])
            said = [entry.values[1:] for entry in self._read[-1]]
            self._summary = self._run.send(said or [self._summary])
            return True
        except StopIteration as end:
            self._answer, self.problem = end.value, ""
        except (InputError, ValueError) as error:
            self._answer, self.problem = None, str(error)
        self._finished, self._covered = True, sum(map(len, self._shares.values()))
        return False

    def _has(self, holder: int, number: int) -> bool:
        entry = self._ledger.entries.get(holder + number)
        return entry is not None and entry.values[0] == self._labels[holder]

    def _give_up(self) -> None:
        """Sums that were aligned to other demonstrations do not add to ours, so they are left out.

        An agent that is still there sees this in its roster, and writes that again.
        """
        for key in self._awaited:
            roster = self._rosters[key]
            self._ledger.amend(key, Roster(roster.written, True, roster.held).values())
        self._awaited = []


class PassStandby(PassGossip[Data, Answer]):
    """The ledger holds the demonstrations themselves, so every agent is a central estimator."""

    def add(self, key: int, demonstration: Data, live: bool) -> None:
        super().add(key, demonstration, live)
        self._ledger.put(key % WHOLE, self.agent, self.estimator.pack(demonstration))

    def remove(self, key: int) -> None:
        super().remove(key)
        self._ledger.put(key % WHOLE, self.agent, np.empty(0))

    def step(self) -> Content:
        self._quiet_rounds += 1
        if self.digest != self._last_digest:
            self._last_digest, self._quiet_rounds, self._finished = self.digest, 0, False
        elif not self._finished:
            entries = [entry for _, entry in sorted(self._ledger.entries.items())]
            everything = [self.estimator.unpack(e.values) for e in entries if len(e.values)]
            self._answer, self.problem = self._fit(everything)
            self._finished, self._covered = True, len(everything)
        return self._ledger.speak()

    def _well_sized(self, entry: Entry) -> bool:
        try:
            return not len(entry.values) or self.estimator.unpack(entry.values) is not None
        except ValueError:
            return False


def _share(rosters: dict[int, Roster]) -> dict[int, Share]:
    """Who counts what, so that a demonstration that several hold counts once.

    A roster that newer ones cover is probably that of an agent before its restart, and counts
    nothing. Of the others, the older comes first: its agent may no longer be there to sum anew.
    """
    standing: list[int] = []
    covered: set[int] = set()
    for key in sorted(rosters, key=lambda key: (rosters[key].written, key), reverse=True):
        if not (rosters[key].lost or rosters[key].held.keys() <= covered):
            standing.append(key)
            covered.update(rosters[key].held)
    shares = {}
    for key in reversed(standing):
        if share := {k: order for k, order in rosters[key].held.items() if k in covered}:
            shares[key] = share
            covered -= share.keys()
    return dict(sorted(shares.items(), key=lambda item: min(item[1])))


def _label(what: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(what).encode(), digest_size=6).digest(), "big")
