"""The sqlite3 files of rosbag2, whole or cut short."""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from arm_core.errors import InputError
from arm_core.recordings.bags.storage import Block, Storage

BLOCK_MESSAGES = 4096
LARGEST_ID = 2**63 - 1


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
        self._last_id = self._last_sound_id()
        self.counts.update(key for (key,) in self._messages("topic_id"))
        for order in ("ASC", "DESC"):
            self.times += [
                time for (time,) in self._messages("timestamp", f"ORDER BY id {order} LIMIT 1")
            ]

    def _blocks(self, channels: set[int]) -> Iterator[Block]:
        wanted = f"AND topic_id IN ({','.join('?' * len(channels))}) AND typeof(data) = 'blob'"
        rows = self._messages("data, timestamp", f"{wanted} ORDER BY id", *channels)
        while block := list(islice(rows, BLOCK_MESSAGES)):
            yield Block.of(*zip(*block, strict=True))

    def _last_sound_id(self) -> int:
        """SQLite fills a page that is cut with zeros, so the rows that may lie there are left."""
        ((page,),) = self._rows("PRAGMA page_size")
        if not Path(self.path).stat().st_size % page:
            return LARGEST_ID
        self._note_cut_short()
        last = deque(self._rows("SELECT id, length(data) FROM messages"), maxlen=page)
        while last and page > 0:
            page -= last.pop()[1] or 0
        return max((number for number, _ in last), default=0)

    def _messages(self, columns: str, clauses: str = "", *parameters: int) -> Iterator[Any]:
        sound = "id <= ? AND typeof(timestamp) = 'integer'"
        query = f"SELECT {columns} FROM messages WHERE {sound} {clauses}"
        return self._rows(query, self._last_id, *parameters)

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
