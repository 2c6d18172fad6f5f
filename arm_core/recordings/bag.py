"""A bag as a source of joint states: a rosbag2 folder, one of its files, or a ROS 1 bag."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.errors import InputError
from arm_core.progress import progress_bar
from arm_core.recordings.containers import (
    ZSTD_MAGIC,
    Ros1File,
    SqliteFile,
    Storage,
    decompress,
    pieces,
)
from arm_core.recordings.mcap_file import McapFile
from arm_core.recordings.messages import Block, Stream, batches, read_streams
from arm_core.recordings.source import LOSSES_KEY, JointLog, Notes, Source
from arm_core.recordings.tracking import Ticks
from arm_core.topics import ROBOT_DESCRIPTION
from arm_core.tracking_message import VECTORS

FORMATS = (McapFile, SqliteFile, Ros1File)
FILE_NAME = re.compile(r".*\.(mcap|db3|bag)(\.zstd?|\.active)?")
MAX_MESSAGE_BYTES = 2**20
# A publisher that first speaks after this many messages is no source of the task's joints.
FIRST_MESSAGES = 50_000


def is_bag(path: Path) -> bool:
    """Whether this is a folder, or a file that starts or is named like a bag."""
    magics = (ZSTD_MAGIC, *(kind.magic for kind in FORMATS))
    named = path.name == "metadata.yaml" or bool(FILE_NAME.fullmatch(path.name))
    return path.is_dir() or named or (path.is_file() and _start(path).startswith(magics))


class Bag(Source):
    """Trusts the files that are there rather than metadata.yaml, which a crash leaves stale.

    Args:
        cleanup: Takes the temporary copies of files that are compressed as a whole.
    """

    def __init__(self, path: Path, notes: Notes, cleanup: ExitStack) -> None:
        self.notes, self._cleanup = notes, cleanup
        self.topics = {}
        files = _files(path) if path.is_dir() else [path]
        if path.is_dir():
            self._check_metadata(path, files)
        self._storages = [storage for file in files if (storage := self._open(file))]
        if not self._storages:
            raise InputError("it holds no MCAP, sqlite3 or ROS 1 data; give a bag or a CSV file")
        for storage in self._storages:
            storage.add_topics(self.topics)
        times = [time for storage in self._storages for time in storage.times]
        self.duration = (max(times, default=0) - min(times, default=0)) / 1e9

    def joint_logs(self, topic: str, joints: Sequence[str] = ()) -> list[JointLog]:
        logs = []
        for stream in self._streams(topic, joints):
            if "position" in stream.values:
                values: dict[str, Any] = stream.values
                logs.append(JointLog(stream.joints, values.pop("stamp"), **values))
            elif stream.joints:
                self.notes.add("samples without a position left out: {count}", stream.length)
        return logs

    def joint_counts(self, topic: str, enough: Sequence[str] = ()) -> dict[str, int]:
        counts: Counter[str] = Counter()
        left = FIRST_MESSAGES
        for block, ros1 in self._blocks(topic):
            for stream in read_streams([(block, ros1)], self.topics[topic].type, 0, (), Notes()):
                position = stream.values.get("position", np.zeros(len(stream.joints))[None])
                known = stream.length - np.isnan(position).sum(axis=0)
                counts.update(dict(zip(stream.joints, known.tolist(), strict=True)))
            left -= len(block.offsets)
            if left < 0 or (enough and set(enough) <= set(counts)):
                break
        return counts

    def descriptions(self) -> dict[str, str]:
        """The first URDF on each `robot_description` topic, by the topic's namespace."""
        found = {}
        for topic, about in self.topics.items():
            namespace, _, name = topic.rpartition("/")
            if (name, about.type) == (ROBOT_DESCRIPTION, "std_msgs/msg/String"):
                for block, ros1 in islice(self._blocks(topic), 1):
                    text = block.message(0)[4 if ros1 else 8 :].split(b"\0")[0]
                    found[namespace] = text.decode(errors="replace")
        return found

    def ticks(self, topic: str, joints: Sequence[str]) -> Ticks:
        """The messages of a `tracking` topic."""
        streams = [s for s in self._streams(topic, ()) if set(VECTORS) <= set(s.values)]
        if not streams:
            raise InputError("none of its messages can be read; choose another with --topic")
        stream = max(streams, key=lambda s: (set(joints) <= set(s.joints), s.length))
        skipped = np.maximum(np.diff(stream.values["tick"]) - 1, 0).sum()
        self.notes.add("ticks of the controller that the recording lacks: {count}", skipped)
        return Ticks.of(stream.values, stream.joints, joints)

    def _streams(self, topic: str, joints: Sequence[str]) -> list[Stream]:
        kind, count = self.topics[topic].type, self.topics[topic].messages
        with progress_bar(topic, " messages", count) as bar:

            def counted() -> Iterator[tuple[Block, bool]]:
                for block, ros1 in self._blocks(topic):
                    yield block, ros1
                    bar.update(len(block.offsets))

            return read_streams(counted(), kind, count, joints, self.notes)

    def _blocks(self, topic: str) -> Iterator[tuple[Block, bool]]:
        for storage in self._storages:
            for block in batches(storage.blocks(topic, self.topics[topic].type)):
                if not storage.ros1 and block.message(0).startswith(ZSTD_MAGIC):
                    plain = [decompress(x, "zstd", MAX_MESSAGE_BYTES) for x in block.messages()]
                    block = Block.of(plain, block.received)
                yield block, storage.ros1

    def _open(self, file: Path) -> Storage | None:
        path = self._decompressed(file) if _start(file).startswith(ZSTD_MAGIC) else file
        for kind in FORMATS:
            if _start(path).startswith(kind.magic):
                return kind(str(path), file.name, self.notes)
        self.notes.add(f"{file.name} is empty or no bag, and is left out")
        return None

    def _decompressed(self, file: Path) -> Path:
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="arm_learning_"))
        room = shutil.disk_usage(folder).free // 2
        with file.open("rb") as packed, Path(folder, "bag").open("wb") as plain:
            for piece in pieces(packed, "zstd"):
                if (room := room - plain.write(piece)) < 0:
                    raise InputError(
                        f"{file.name} needs more than half the free temporary space to unpack; "
                        "set TMPDIR to a larger disk"
                    )
        return Path(plain.name)

    def _check_metadata(self, folder: Path, files: list[Path]) -> None:
        present = {_plain_name(file.name) for file in files}
        with suppress(InputError, LookupError, TypeError):
            text = inputs.read_bytes(folder / "metadata.yaml")
            metadata = inputs.parse_yaml(text)["rosbag2_bagfile_information"]
            for name in (Path(listed).name for listed in metadata["relative_file_paths"]):
                if _plain_name(name) not in present:
                    self.notes.add(f"{name} is listed in metadata.yaml, but is not there")
            for line in str(metadata["custom_data"][LOSSES_KEY]).splitlines():
                self.notes.add(f"the recorder reported: {line}")


def _files(folder: Path) -> list[Path]:
    """A folder's storage files in order, bag_2 before bag_10, and each in one form only."""
    found = sorted(path for path in folder.iterdir() if FILE_NAME.fullmatch(path.name))
    unique = {_plain_name(path.name): path for path in reversed(found) if path.is_file()}
    if not unique:
        raise InputError(
            "the folder has no .mcap, .db3 or .bag file; name a bag's own folder, or CSV files"
        )
    return sorted(unique.values(), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name))


def _plain_name(name: str) -> str:
    return re.sub(r"\.zstd?$", "", name)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
