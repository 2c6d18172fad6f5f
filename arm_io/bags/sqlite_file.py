"""The sqlite3 files of rosbag2, whole or cut short."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from arm_io.bags.storage import Block, Storage
from arm_model.errors import InputError

BLOCK_MESSAGES = 4096


class SqliteFile(Storage):
    """Opens the database for reading only, and stops at the first damaged page."""

    magic = b"SQLite format 3\0"

    def _survey(self) -> None:
        try:
            with closing(self._connect()) as database:
                topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        except sqlite3.Error as error:
            raise InputError(
                f"{self.name} has no readable table of topics ({error}); give a rosbag2 file"
            ) from error
        self.channels = {key: (str(name), str(kind)) for key, name, kind in topics}
        self.counts.update(key for (key,) in self._rows("SELECT topic_id FROM messages"))
        for order in ("ASC", "DESC"):
            query = f"SELECT CAST(timestamp AS INTEGER) FROM messages ORDER BY id {order} LIMIT 1"
            self.times += [time for (time,) in self._rows(query)]

    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        rows = self._rows(
            "SELECT CAST(data AS BLOB), CAST(timestamp AS INTEGER) FROM messages "
            f"WHERE topic_id IN ({','.join('?' * len(channels))}) ORDER BY id",
            *channels,
        )
        while block := list(islice(rows, BLOCK_MESSAGES)):
            yield Block.of(*zip(*block, strict=True))

    def _rows(self, query: str, *parameters: int) -> Iterator[Any]:
        with closing(self._connect()) as database:
            try:
                yield from database.execute(query, parameters)
            except sqlite3.DatabaseError:
                self._note_cut_short()

    def _connect(self) -> sqlite3.Connection:
        # A recorder that was killed leaves its last messages in a write-ahead log. Without one,
        # `immutable` keeps SQLite from putting files of its own into the bag.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{Path(self.path).resolve().as_uri()}?{mode}", uri=True)
        database.execute("PRAGMA writable_schema = ON")  # accepts a file that is cut short
        return database
