"""Recording: messages into a bag, and an account of those that never arrived. No ROS."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from arm_core.recordings.bags.writer import BagWriter, TopicDescription
from arm_core.recordings.source import LOSSES_KEY

# With the node's polling, a message is in the file well within a second of its arrival.
FLUSH_INTERVAL = 0.4


class Arrival(NamedTuple):
    """A serialised message, and what the middleware says about it.

    Attributes:
        received: Nanoseconds since the epoch; `sent` likewise.
        number: Its publisher's count of messages, from 1; 0 if the middleware does not count.
        publisher: Its publisher's identity; empty if the middleware does not tell.
    """

    received: int
    topic: str
    data: bytes
    sent: int = 0
    number: int = 0
    publisher: bytes = b""


@dataclass
class _Series:
    """The sequence numbers that came from one publisher."""

    first: int
    last: int
    count: int = 0


class Recorder:
    """Writes a bag, and counts drops from the gaps in each publisher's sequence numbers."""

    def __init__(self, folder: Path) -> None:
        self.bag = BagWriter(folder)
        self._series: dict[str, dict[bytes, list[_Series]]] = {}
        self._publishers: dict[str, int] = {}
        self._unrecorded: dict[str, str] = {}
        self._flushed = time.monotonic()

    def found(self, topic: TopicDescription, publishers: int) -> None:
        """Say that a topic has had this many publishers so far."""
        if topic.name not in self.bag.counts:
            self.bag.add_topic(topic)
            self._series[topic.name] = {}
        self._publishers[topic.name] = publishers

    def cannot_record(self, topic: str, reason: str) -> None:
        """Put a topic among the losses."""
        self._unrecorded.setdefault(topic, reason)

    def write(self, arrivals: Iterable[Arrival]) -> None:
        """Add messages of topics that were `found`. Call it often, even with none."""
        for arrival in sorted(arrivals, key=lambda arrival: arrival.received):
            received, topic, data, sent, number, _ = arrival
            self.bag.write(topic, data, received, sent or received, number)
            if number:
                series = self._series_of(arrival)
                series.first, series.last = min(series.first, number), max(series.last, number)
                series.count += 1
        if time.monotonic() - self._flushed >= FLUSH_INTERVAL:
            self._flushed = time.monotonic()
            self._store_losses()
            self.bag.flush()

    def dropped(self, topic: str) -> int:
        """Messages that are missing between the first and the last of each publisher."""
        return sum(max(s.last - s.first + 1 - s.count, 0) for s in self._all_series(topic))

    def earlier(self, topic: str) -> int:
        """Messages that were published before the recorder and their publisher had met."""
        return sum(series.first - 1 for series in self._all_series(topic))

    def losses(self) -> Iterator[str]:
        """A line for each topic that the bag does not hold in full from its first message on."""
        for topic, count in self.bag.counts.items():
            if dropped := self.dropped(topic):
                yield f"{topic}: {dropped} of {count + dropped} messages were dropped"
            elif count and not self._series[topic]:
                yield f"{topic}: drops cannot be counted, as this middleware numbers no messages"
        for topic, reason in self._unrecorded.items():
            yield f"{topic}: not recorded, as {reason}"

    def close(self) -> None:
        """Finish the bag."""
        self._store_losses()
        self.bag.close()

    def account(self, by_topic: bool) -> str:
        """What was recorded and what is missing, for the user."""

        def tally(topics: Sequence[str]) -> str:
            count = sum(self.bag.counts[topic] for topic in topics)
            dropped, earlier = (sum(map(lost, topics)) for lost in (self.dropped, self.earlier))
            before = f", {earlier} published before their recording began" if earlier else ""
            return f"{count} messages, {dropped} dropped{before}"

        lines = [f"Recorded in {self.bag.folder}: {tally(list(self.bag.counts))}"]
        lines += [f"  {topic}: {tally([topic])}" for topic in self.bag.counts if by_topic]
        return "\n".join([*lines, *(f"Warning: {line}" for line in self.losses())])

    def _store_losses(self) -> None:
        self.bag.custom_data[LOSSES_KEY] = "\n".join(self.losses())

    def _all_series(self, topic: str) -> Iterator[_Series]:
        return (series for known in self._series[topic].values() for series in known)

    def _series_of(self, arrival: Arrival) -> _Series:
        """Without the publisher's identity (Jazzy), a message continues the nearest series."""
        known = self._series[arrival.topic].setdefault(arrival.publisher, [])
        room = 1 if arrival.publisher else self._publishers[arrival.topic]
        if len(known) == 1 == room:
            return known[0]
        nearest = min(known, key=lambda s: abs(arrival.number - 1 - s.last), default=None)
        if nearest is None or (nearest.last + 1 != arrival.number and len(known) < room):
            nearest = _Series(arrival.number, arrival.number)
            known.append(nearest)
        return nearest
