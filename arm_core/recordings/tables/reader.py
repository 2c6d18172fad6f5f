"""A CSV file as a source of joint states."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.motion import CHANNELS
from arm_core.progress import progress_bar
from arm_core.recordings.joint_log import JointLog, check_size
from arm_core.recordings.notes import Notes
from arm_core.recordings.source import JOINT_STATE, Source, Topic
from arm_core.recordings.tables.cells import CellReader, split_line
from arm_core.recordings.tables.header import Column, parse_header

DELIMITERS = ",;\t| "
MAX_TITLE_LINES = 200
MAX_LINE_LENGTH = 2**20
PLAIN_TOPIC = "csv"


class Table(Source):
    """The columns of a CSV file, by topic if it is an export of several.

    Args:
        joints: The task's joints, whose names may stand in the header in another letter case.
    """

    def __init__(self, path: Path, notes: Notes, joints: Sequence[str] = ()) -> None:
        self.notes = notes
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = _lines(file)
            number, delimiter, header = _find_header(lines)
            second = next(lines, "")
            columns = parse_header(header, joints)
            with_units = _add_units(columns, split_line(second, delimiter))
            self._columns = _check_columns(with_units or columns, number)
            reader = CellReader(header, delimiter, self._columns, notes)
            blocks, count = [np.empty((0, len(self._columns)))], 0
            with progress_bar(path.name, "B", path.stat().st_size) as bar:
                body = chain(["\n" if with_units else second], lines)
                for block in reader.blocks(body, number + 1):
                    blocks.append(block)
                    count += block.size
                    check_size(count // len(CHANNELS))
                    bar.update(os.lseek(file.fileno(), 0, os.SEEK_CUR) - bar.n)
        self._values = np.concatenate(blocks)
        self._values *= [column.scale for column in self._columns]
        self._time = _in_seconds(self._values[:, self._find("", "time")[""]])
        timed = self._time[np.abs(self._time) < 1e20]
        self.duration = float(np.ptp(timed)) if timed.size else 0.0
        self.topics = {}
        for name in dict.fromkeys(c.topic for c in self._columns if c.quantity == "position"):
            filled = np.isfinite(self._values[:, list(self._find(name, "position").values())])
            self.topics[name or PLAIN_TOPIC] = Topic(JOINT_STATE, int(filled.any(axis=1).sum()))

    def joint_logs(self, topic: str, joints: Sequence[str] = ()) -> list[JointLog]:
        name = "" if topic == PLAIN_TOPIC else topic
        found = {channel: self._find(name, channel) for channel in CHANNELS}
        efforts = [i for joint, i in found["effort"].items() if joint in (joints or [joint])]
        if any(np.isnan(self._columns[index].scale) for index in efforts):
            self.notes.add("by its unit the effort is no torque, so it is not used")
            found["effort"] = {}
        filled = np.isfinite(self._values[:, list(found["position"].values())])
        # An export of several publishers leaves the other joints' cells empty.
        groups: dict[bytes, list[str]] = {}
        for joint, rows in zip(found["position"], filled.T, strict=True):
            groups.setdefault(rows.tobytes(), []).append(joint)
        stamp = self._find(name, "stamp").get("")
        logs = []
        for pattern, names in groups.items():
            log = JointLog(
                tuple(names),
                self._time if stamp is None else _in_seconds(self._values[:, stamp]),
                self._values.take([found["position"][joint] for joint in names], axis=1),
                self._channel(found["velocity"], names),
                self._channel(found["effort"], names),
                None if stamp is None else self._time,
                all(self._columns[found["position"][joint]].unit for joint in names),
            )
            logs.append(log.without(~np.frombuffer(pattern, dtype=bool)))
        return logs

    def joint_counts(self, topic: str, enough: Sequence[str] = ()) -> dict[str, int]:
        found = self._find("" if topic == PLAIN_TOPIC else topic, "position")
        return {joint: int(np.isfinite(self._values[:, i]).sum()) for joint, i in found.items()}

    def _find(self, topic: str, quantity: str) -> dict[str, int]:
        """For each joint, where its values are."""
        columns = enumerate(self._columns)
        return {c.joint: i for i, c in columns if (c.topic, c.quantity) == (topic, quantity)}

    def _channel(self, found: dict[str, int], joints: list[str]) -> Array | None:
        if not found:
            return None
        values = self._values.take([found.get(joint, 0) for joint in joints], axis=1)
        values[:, [joint not in found for joint in joints]] = np.nan
        return values


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError("a line is over the limit of 1 MiB; give a bag or a CSV file")
        yield line


def _find_header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """The line's number, the delimiter and the cells."""
    hint = ""
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), start=1):
        for delimiter in DELIMITERS if re.search("(?i)time|pos", line) else ():
            cells = split_line(line.lstrip("#"), delimiter)
            kinds = {column.quantity for column in parse_header(cells)} & {"time", "position"}
            if len(kinds) == 2:
                return number, delimiter, cells
            if kinds and not hint and len(cells) > 1:
                hint = f" (line {number} has no {({'time', 'position'} - kinds).pop()} column)"
    raise InputError(
        f"found no header with `time` and `<joint>/position` columns{hint}; give a bag, or a UTF-8 "
        "CSV file that starts like `time,shoulder/position,elbow/position`"
    )


def _add_units(columns: list[Column], cells: list[str]) -> list[Column] | None:
    """The columns with their units, if `cells` is a row of units."""
    units = {index: cell.strip(" []()") for index, cell in enumerate(cells)}
    named = [replace(column, unit=units.get(column.index) or column.unit) for column in columns]
    try:
        known = [column.scale for column in named]
    except InputError:
        return None
    return named if known and named != columns else None


def _check_columns(columns: list[Column], line: int) -> list[Column]:
    """Each column once. Of several clocks the first counts."""
    unique: dict[tuple[str, str, str], Column] = {}
    for column in columns:
        first = unique.setdefault((column.topic, column.joint, column.quantity), column)
        if first is not column and (column.joint or first.title == column.title):
            raise InputError(
                f"line {line}: columns {first.index + 1} and {column.index + 1} both hold "
                f"'{column.title}'; keep one"
            )
    return list(unique.values())


def _in_seconds(time: Array) -> Array:
    """A date in milli-, micro- or nanoseconds shows its unit by its size."""
    size = np.max(time, initial=0, where=time < 1e20)
    return time / 1000 ** int(np.searchsorted([1e11, 1e14, 1e17], size))
