"""A table that every agent holds a copy of, and that ends up the same whatever is lost or late.

Of two entries with one key, the higher version wins. A version is a counter followed by a checksum,
so even a restarted writer that uses a counter again cannot leave two copies different.
"""

import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from arm_core.arrays import Array
from ioc_agents.protocols.base import Content, Drop

HEADER = 5  # key, version, owner, recorded, size
PATIENCE = 100  # quiet rounds after which an agent that renews no entry counts as gone


@dataclass(frozen=True, eq=False)
class Entry:
    """One summary.

    Attributes:
        recorded: When its owner recorded it, in nanoseconds; 0 if it is never to be forgotten.
    """

    key: int
    version: int
    owner: int
    recorded: int
    values: Array


class Ledger:
    """One agent's copy. News is passed on once; a loss shows in the digests and is repaired.

    Args:
        memory: How many of each owner's recorded entries to keep: the newest.
        well_sized: Whether an entry has a size that the task allows.
    """

    def __init__(
        self, neighbours: Iterable[int], memory: int, well_sized: Callable[[Entry], bool]
    ) -> None:
        self.entries: dict[int, Entry] = {}
        self.digest = 0
        self._memory = memory
        self._well_sized = well_sized
        self._lacking: dict[int, set[int]] = {neighbour: set() for neighbour in neighbours}
        self._quiet_digests: set[int] = set()

    @property
    def in_step(self) -> bool:
        """Whether there is nothing to send, and no neighbour is known to differ."""
        return not any(self._lacking.values()) and self._quiet_digests <= {self.digest}

    def add(self, key: int, owner: int, live: bool, values: Array) -> None:
        """Make a new entry. A live one is its owner's newest, even if the clock was set back."""
        earlier = (entry.recorded for entry in self.entries.values() if entry.owner == owner)
        recorded = max(time.time_ns(), max(earlier, default=0) + 1) if live else 0
        self._write(Entry(key, 0, owner, recorded, values))

    def renew(self, key: int, values: Array) -> None:
        """Give an entry other values, under a higher version."""
        self._write(replace(self.entries[key], values=values))

    def put(self, key: int, owner: int, values: Array) -> None:
        """Make or renew an entry that is never forgotten."""
        if key in self.entries:
            self.renew(key, values)
        else:
            self.add(key, owner, False, values)

    def amend(self, key: int, values: Array) -> None:
        """Change another's entry in a way that all would, and that its next renewal outdoes."""
        entry = self.entries[key]
        self._store(replace(entry, version=entry.version + 1, values=values))

    def receive(self, sender: int, content: Content) -> Drop | None:
        """Merge what a neighbour sent. A message of the wrong size changes nothing."""
        entries = _unpack(content)
        if entries is None or not all(map(self._well_sized, entries)):
            return Drop.WRONG_SIZE
        if content.inventory:
            self._lacking[sender] = self._missing_from(content.inventory)
        if not entries:
            self._quiet_digests.add(content.digest)
        drop = None
        for entry in entries:
            held = self.entries.get(entry.key)
            if held and held.version > entry.version:
                drop = Drop.OLD_VERSION
                continue
            if not held or held.version < entry.version:
                self._store(entry)
            self._lacking[sender].discard(entry.key)
        return drop

    def speak(self) -> Content:
        """The entries that a neighbour lacks; or, if digests differ all the same, an inventory."""
        news = [self.entries[key] for key in sorted(set().union(*self._lacking.values()))]
        inventory = []
        if not news and not self.in_step:
            # An empty ledger lists one entry of version 0, which is as good as none.
            inventory = [n for e in self.entries.values() for n in (e.key, e.version)] or [0, 0]
        for keys in (*self._lacking.values(), self._quiet_digests):
            keys.clear()
        headers = [n for e in news for n in (e.key, e.version, e.owner, e.recorded, len(e.values))]
        values = np.concatenate([np.empty(0), *(entry.values for entry in news)])
        return Content(values, self.digest, headers, inventory)

    def _write(self, entry: Entry) -> None:
        checksum = zlib.crc32(entry.values.tobytes() + f"{entry.owner} {entry.recorded}".encode())
        self._store(replace(entry, version=((entry.version >> 32) + 1) << 32 | checksum))

    def _missing_from(self, inventory: Sequence[int]) -> set[int]:
        theirs = dict(zip(inventory[::2], inventory[1::2], strict=True))
        return {key for key, entry in self.entries.items() if entry.version > theirs.get(key, 0)}

    def _store(self, entry: Entry) -> None:
        if entry.key in self.entries:
            self._remove(entry.key)
        self.entries[entry.key] = entry
        self.digest ^= _mark(entry)
        for keys in self._lacking.values():
            keys.add(entry.key)
        if entry.recorded:
            ages = sorted(
                (other.recorded, other.key)
                for other in self.entries.values()
                if other.recorded and other.owner == entry.owner
            )
            for _, key in ages[: -self._memory]:
                self._remove(key)

    def _remove(self, key: int) -> None:
        self.digest ^= _mark(self.entries.pop(key))
        for keys in self._lacking.values():
            keys.discard(key)


def _mark(entry: Entry) -> int:
    return (2 * entry.key + 1) * entry.version % 2**64


def _unpack(content: Content) -> list[Entry] | None:
    """The entries of a message, or None if its parts do not add up."""
    headers, sizes = content.headers, content.headers[HEADER - 1 :: HEADER]
    if len(headers) % HEADER or len(content.inventory) % 2 or sum(sizes) != len(content.values):
        return None
    entries, start = [], 0
    for index in range(0, len(headers), HEADER):
        key, version, owner, recorded, size = headers[index : index + HEADER]
        values = content.values[start : start + size].copy()  # a view would keep the message alive
        entries.append(Entry(key, version, owner, recorded, values))
        start += size
    return entries
