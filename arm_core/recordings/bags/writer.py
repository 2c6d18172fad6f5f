"""Writing a rosbag2 folder with one MCAP file, so that it can be read at every moment."""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC, Writer

from arm_core.errors import InputError
from arm_core.files import write_files, yaml_text

# The last version that has QoS as numbers in a string, which Humble reads and later releases too.
METADATA_VERSION = 8
# The end of a file without a summary: no checksum, and no offsets.
_ENDING = struct.pack("<BQ4xBQ20x", Opcode.DATA_END, 4, Opcode.FOOTER, 20) + MCAP0_MAGIC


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
    """Takes serialised messages as they are. It never writes over anything.

    Attributes:
        counts: The messages written, by topic.
        custom_data: Entries for metadata.yaml.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.counts: dict[str, int] = {}
        self.custom_data: dict[str, str] = {}
        self._name = f"{folder.resolve().name}_0.mcap"
        self._topics: list[dict[str, str]] = []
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
        self._channels[topic.name] = self._writer.register_channel(
            topic.name, "cdr", self._schemas[topic.type], metadata
        )
        self.counts[topic.name] = 0
        self._topics.append(
            {
                "name": topic.name,
                "type": topic.type,
                "serialization_format": "cdr",
                "offered_qos_profiles": qos,
                "type_description_hash": topic.type_hash,
            }
        )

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
                {"topic_metadata": topic, "message_count": self.counts[topic["name"]]}
                for topic in self._topics
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._name],
            "files": [{"path": self._name, **extent()}],
            "custom_data": self.custom_data,
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }
