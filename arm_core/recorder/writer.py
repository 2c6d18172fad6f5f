"""Writing messages into a rosbag2 folder, with an account of those that never arrived. No ROS."""

import os
import re
import struct
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC, Writer

from arm_core.errors import InputError
from arm_core.files import write_files, yaml_text
from arm_core.recordings.source import LOSSES_KEY
from arm_core.topics import RECEIVED_TRAJECTORY

# The last version that has QoS as numbers in a string, which Humble reads and later releases too.
METADATA_VERSION = 8
# The end of a file without a summary: no checksum, and no offsets.
_ENDING = struct.pack("<BQ4xBQ20x", Opcode.DATA_END, 4, Opcode.FOOTER, 20) + MCAP0_MAGIC
# With the node's polling, a message is in the file well within a second of its arrival.
FLUSH_INTERVAL = 0.3
# What a live node would obey: commands by their type or their name, and our nodes' own signals.
_OBEYED_TYPE = re.compile(
    r"(trajectory|control)_msgs/(?!.*State).*|.*/(Float64MultiArray|Twist|TwistStamped)"
    r"|arm_learning/msg/(Heartbeat|GuardStatus|Consensus)"
)
_OBEYED_NAME = re.compile(r"command|cmd|target|goal|setpoint|reference", re.IGNORECASE)


def stored_name(topic: str, kind: str) -> str:
    """A topic's name in the bag. `ros2 bag play` publishes under it, and must move no arm."""
    last = topic.rpartition("/")[2]
    obeyed = _OBEYED_TYPE.fullmatch(kind) or _OBEYED_NAME.search(last)
    return f"{topic}/recorded" if obeyed and not topic.endswith(RECEIVED_TRAJECTORY) else topic


@dataclass(frozen=True)
class TopicDescription:
    """What a bag says about a topic.

    Attributes:
        definition: The message's text, followed by those of the messages that it contains.
        offered: Each publisher's QoS, as rosbag2 writes it.
    """

    name: str
    type: str
    definition: str
    type_hash: str = ""
    offered: Sequence[Mapping[str, Any]] = ()


class BagWriter:
    """One MCAP file that can be read at every moment. It never writes over anything.

    Attributes:
        counts: The messages written, by topic.
        custom_data: Entries for metadata.yaml.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.counts: dict[str, int] = {}
        self.custom_data: dict[str, str] = {}
        self._name = f"{Path(os.path.realpath(folder)).name}_0.mcap"
        self._topics: dict[str, dict[str, str]] = {}
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._span: tuple[int, int] | None = None
        self._described: Any = None
        try:
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise FileExistsError
            folder.mkdir(parents=True, exist_ok=True)
            self._file = (folder / self._name).open("xb", buffering=2**21)
        except FileExistsError as error:
            raise InputError(
                f"{folder}: it exists, and a recording overwrites nothing; choose a new folder"
            ) from error
        except OSError as error:
            raise InputError(
                f"{folder}: cannot write there ({error.strerror}); choose another place"
            ) from error
        self._writer = Writer(self._file)
        self._writer.start(profile="ros2", library="arm_learning")
        self.flush()

    def add_topic(self, topic: TopicDescription) -> None:
        """Describe a topic, before its first message."""
        if topic.type not in self._schemas:
            text = topic.definition.encode()
            self._schemas[topic.type] = self._writer.register_schema(topic.type, "ros2msg", text)
        qos = yaml_text(list(map(dict, topic.offered))).strip() if topic.offered else ""
        metadata = {"offered_qos_profiles": qos, "topic_type_hash": topic.type_hash}
        name = stored_name(topic.name, topic.type)
        self._channels[topic.name] = self._writer.register_channel(
            name, "cdr", self._schemas[topic.type], metadata
        )
        self.counts[topic.name] = 0
        self._topics[topic.name] = {
            "name": name,
            "type": topic.type,
            "serialization_format": "cdr",
            "offered_qos_profiles": qos,
            "type_description_hash": topic.type_hash,
        }

    def write(self, topic: str, data: bytes, received: int, sent: int, number: int = 0) -> None:
        """Add a message, with its times in nanoseconds and its publisher's sequence number."""
        self._writer.add_message(self._channels[topic], received, data, sent, number % 2**32)
        self.counts[topic] += 1
        first, last = self._span or (received, received)
        self._span = min(first, received), max(last, received)

    def flush(self) -> None:
        """Hand everything to the operating system, as a whole file that the next write extends.

        metadata.yaml follows when the topics or `custom_data` change; its counts lag until `close`.
        """
        self._writer.flush()
        os.pwrite(self._file.fileno(), _ENDING, self._file.tell())
        described = (sum(map(bool, self.counts.values())), dict(self.custom_data))
        if described != self._described:
            self._described = described
            write_files({self.folder / "metadata.yaml": self._metadata()})

    def close(self) -> None:
        """Add the index and the final metadata."""
        metadata = self._metadata()
        with self._file:
            self._writer.flush()
            self._writer.add_metadata(
                "rosbag2", {"serialized_metadata": yaml_text(self._information())}
            )
            self._writer.finish()
            self._file.truncate()
            os.fsync(self._file.fileno())
        write_files({self.folder / "metadata.yaml": metadata})

    def _metadata(self) -> str:
        return yaml_text({"rosbag2_bagfile_information": self._information()})

    def _information(self) -> dict[str, Any]:
        first, last = self._span or (0, 0)

        def extent() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": first},
                "duration": {"nanoseconds": last - first},
                "message_count": sum(self.counts.values()),
            }

        return {
            "version": METADATA_VERSION,
            "storage_identifier": "mcap",
            **extent(),
            "topics_with_message_count": [
                {"topic_metadata": topic, "message_count": self.counts[name]}
                for name, topic in self._topics.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._name],
            "files": [{"path": self._name, **extent()}],
            "custom_data": self.custom_data,
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }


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
        self._latest: dict[tuple[str, bytes], int] = {}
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
        """Add messages of topics that were `found`, each publisher's in the order of sending.

        Call it often, even with none.
        """
        for arrival in sorted(map(self._in_turn, arrivals), key=lambda arrival: arrival.received):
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

    def _in_turn(self, arrival: Arrival) -> Arrival:
        """A message that had to be sent again arrives after its successors, which waited for it.

        Readers sort a bag by time, so theirs must be later too.
        """
        key = arrival.topic, arrival.publisher
        self._latest[key] = max(arrival.received, self._latest.get(key, 0) + 1)
        return arrival._replace(received=self._latest[key])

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
