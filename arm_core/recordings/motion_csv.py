"""Joint states in CSV files: as we write them, and as programs and spreadsheets save them."""

import csv
import io
import math
import os
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.files import refuse_to_overwrite_recording, write_files
from arm_core.inputs import within
from arm_core.model.columns import UNITS, Columns, find_unit, known_unit
from arm_core.model.motion import CHANNELS, Motion
from arm_core.progress import progress_bar
from arm_core.recordings.csv_layout import (
    ABSENT,
    MAX_TITLE_LINES,
    Column,
    Layout,
    find_layout,
    split_line,
)
from arm_core.recordings.source import JOINT_STATE, JointLog, Notes, Source, Topic, check_size

MAX_LINE_LENGTH = 2**20
BLOCK_CELLS = 200_000
PLAIN_TOPIC = "csv"
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SECONDS = r"(\d\d(?:[.,]\d*)?)"
_DURATION = re.compile(rf"(?:(-?\d+) days?,? \+?)?(?:(\d+):)?(\d+):{_SECONDS}")
_DATE = re.compile(rf"(.*\d:\d\d):{_SECONDS}(.*)")
# The start of `ros2 topic echo --csv`: seconds, nanoseconds, a frame, and a joint's name.
_ECHO = re.compile(r"\d+,\d+,(?:[^\d,.+-][^,]*)?,[\w/]+,")
_VALUE = re.compile(r"-?(?:\d+[.e][\d.e+-]*|nan|inf)")


def write_motion(path: str | Path, motion: Motion, joints: Sequence[str]) -> None:
    """Write a new file, whole or not at all, with digits enough to read back every bit."""
    refuse_to_overwrite_recording(path)
    header, columns = ["time"], [motion.time]
    for channel in CHANNELS:
        if (values := getattr(motion, channel)) is not None:
            header += [f"{_as_text(joint)}/{channel}" for joint in joints]
            columns.append(values)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(header)
    np.savetxt(text, np.column_stack(columns), fmt="%.17g", delimiter=",")
    write_files({Path(path): text.getvalue()})


def _as_text(name: str) -> str:
    return f"'{name}" if name.startswith(FORMULA_STARTS) else name


class Table(Source):
    """The columns of a CSV file, by topic if it is an export of several."""

    def __init__(self, path: Path, notes: Notes, declared: Columns) -> None:
        with _open_text(path) as file, progress_bar(path.name, "B", path.stat().st_size) as bar:

            def read_lines() -> Iterator[str]:
                for count, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), "")):
                    if len(line) == MAX_LINE_LENGTH:
                        raise InputError(
                            "a line is over the limit of 1 MiB; give a bag or a CSV file"
                        )
                    if not count % 4096:
                        bar.update(os.lseek(file.fileno(), 0, os.SEEK_CUR) - bar.n)
                    yield line

            lines = read_lines()
            head = list(islice(lines, 2 * MAX_TITLE_LINES))
            if "position" not in declared.places and _is_echo(head):
                self._logs = {PLAIN_TOPIC: _echoed_logs(chain(head, lines), notes)}
            else:
                layout = find_layout(head, declared)
                body = chain(head[layout.start :], lines)
                self._logs = _logs_by_topic(_Cells(layout, declared, notes), body, declared.rate)
        self.topics = {
            name: Topic(JOINT_STATE, max(map(len, logs), default=0))
            for name, logs in self._logs.items()
        }
        times = [
            log.time if log.received is None else log.received
            for log in chain(*self._logs.values())
        ]
        self.duration = max(
            (float(np.ptp(t)) for time in times if (t := time[np.abs(time) < 1e20]).size),
            default=0.0,
        )

    def joint_logs(self, topic: str, joints: Sequence[str] = ()) -> list[JointLog]:
        return self._logs[topic]

    def joint_counts(self, topic: str, enough: Sequence[str] = ()) -> dict[str, int]:
        logs = sorted(self._logs[topic], key=len)
        return {
            j: int(np.isfinite(q).sum())
            for log in logs
            for j, q in zip(log.joints, log.position.T, strict=True)
        }


def _open_text(path: Path) -> TextIO:
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        found = from_bytes(file.read(2**16), cp_isolation=ENCODINGS, threshold=10).best()
    encoding = found.encoding if found else "utf_8"
    return path.open(encoding=encoding.replace("utf_8", "utf_8_sig"), errors="replace")


def _logs_by_topic(
    cells: "_Cells", lines: Iterator[str], rate: float | None
) -> dict[str, list[JointLog]]:
    """A log for each set of joints that are filled in the same rows, as one publisher's are."""
    values, columns = cells.read(lines), cells.layout.columns
    where = {(c.topic, c.quantity, c.joint): index for index, c in enumerate(columns)}
    moving = any(column.quantity == "velocity" for column in columns)
    clocks = {
        (c.topic, c.quantity): _in_seconds(values[:, index], c, cells.scales[c], moving)
        for index, c in enumerate(columns)
        if c in cells.scales
    }
    time = np.arange(len(values)) / rate if rate else clocks["", "time"]
    groups: dict[tuple[str, bytes], list[str]] = {}
    for (topic, quantity, joint), index in where.items():
        if quantity == "position":
            groups.setdefault((topic, np.isfinite(values[:, index]).tobytes()), []).append(joint)
    logs: dict[str, list[JointLog]] = {}
    for (topic, filled), joints in groups.items():
        found: dict[str, Any] = {}
        for channel in {c.quantity for c in columns if c.topic == topic} & set(CHANNELS):
            places = [where.get((topic, channel, joint), -1) for joint in joints]
            found[channel] = values.take(places, axis=1)
            found[channel][:, np.less(places, 0)] = np.nan
        units = {(c.quantity, c.joint): c.unit for c in columns if c.topic == topic and c.unit}
        stamp = clocks.get((topic, "stamp"))
        found |= {"time": time} if stamp is None else {"time": stamp, "received": time}
        log = JointLog(tuple(joints), **found, units=units).without(~np.frombuffer(filled, bool))
        logs.setdefault(topic or PLAIN_TOPIC, []).append(log)
    return logs


def _in_seconds(time: Array, column: Column, scale: float | None, velocities: bool) -> Array:
    """Without a declared `scale`, a date shows its unit by its size; anything else is seconds."""
    if scale or not (known := time[np.abs(time) < 1e20]).size:
        return time * (scale or 1.0)
    power = int(np.searchsorted([1e11, 1e14, 1e17], np.median(known)))
    steps = np.diff(np.unique(known[:1000])) / 1000**power
    # Velocities would show a wrong unit. Without them, no arm is logged so slowly or so fast.
    if not velocities and len(steps) > 10 and not 4e-5 < np.median(steps) < 0.99:
        raise InputError(
            f"column '{column.title}' advances by {np.median(steps):.3g} a row, which can hardly "
            "be seconds; name its unit, as in `time [ms]`, or in the task, as "
            "`columns: {units: {time: ms}}`"
        )
    return time / 1000**power


class _Cells:
    """Reads a layout's columns as numbers. An empty cell is NaN.

    Attributes:
        scales: For each column of times, the seconds in its declared unit, or None.
    """

    def __init__(self, layout: Layout, declared: Columns, notes: Notes) -> None:
        self.layout, self.notes = layout, notes
        self.scales: dict[Column, float | None] = {}
        for column in (c for c in layout.columns if c.quantity not in CHANNELS):
            unit = column.unit or declared.units.get(column.quantity)
            with within(f"column '{column.title}'"):
                pattern = not unit or ":" in unit  # as in `time [hh:mm:ss]`
                self.scales[column] = (
                    None if pattern else UNITS["time"][known_unit("time", str(unit))]
                )
        self._decimal_marks: set[str] = set()
        self._doubt = ""

    def read(self, lines: Iterator[str]) -> Array:
        """(rows, columns), from the lines after the layout's start."""
        width, first_line = len(self.layout.columns), self.layout.start + 1
        blocks, count = [np.empty((0, width))], 0
        while block := list(islice(lines, BLOCK_CELLS // len(self.layout.header) + 1)):
            rows = self._plain_block(block)
            if rows is None:
                found = (self._row(line, number) for number, line in enumerate(block, first_line))
                rows = np.array([row for row in found if row]).reshape(-1, width)
            blocks.append(rows)
            first_line, count = first_line + len(block), count + rows.size
            check_size(count // len(CHANNELS))
        return np.concatenate(blocks)

    def _plain_block(self, block: list[str]) -> Array | None:
        """All at once, if the lines are complete and hold nothing but numbers."""
        text, delimiter = "".join(block), self.layout.delimiter
        if text.count(delimiter) != len(block) * (len(self.layout.header) - 1) or text.isspace():
            return None
        marks = self._decimal_marks | {m for m in ".," if m != delimiter and m in text}
        if len(marks) > 1:
            return None
        if "," in marks:
            block = [line.replace(",", ".") for line in block]
        try:
            used = [column.index for column in self.layout.columns]
            rows = np.loadtxt(block, delimiter=delimiter, usecols=used, ndmin=2, comments=None)
        except ValueError:
            return None
        self._decimal_marks = marks
        return rows

    def _row(self, line: str, number: int) -> list[float]:
        header, columns = self.layout.header, self.layout.columns
        cells = split_line(line, self.layout.delimiter)
        if not any(cell.strip() for cell in cells) or cells == header or line[0] == "#":
            return []
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"line {number}: {len(cells)} cells under a header of {len(header)}; "
                "with decimal commas, separate the cells by semicolons"
            )
        if len(cells) < len(header) and not line.endswith("\n"):
            self.notes.add(f"line {number}, the last, is cut short and was left out")
            return []
        cells += [""] * (len(header) - len(cells))
        values = [self._number(cells[column.index], column, number) for column in columns]
        if None not in values:
            return [value for value in values if value is not None]
        if all(value is None or math.isnan(value) for value in values):
            self.notes.add("lines of text left out: {count}")
            return []
        column = columns[values.index(None)]
        raise InputError(
            f"line {number}, column '{column.title}': {cells[column.index][:40]!r} is not a "
            "number; write it like -1.5 or 2e-3, or remove the line"
        )

    def _number(self, cell: str, column: Column, line: int) -> float | None:
        if not cell:
            return math.nan
        text = cell.strip().removeprefix("'").replace("−", "-")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            if text.lower() in ABSENT:
                return math.nan
            if column not in self.scales or (seconds := _spelt_time(text)) is None:
                return None
            scale = self.scales[column] = self.scales[column] or 1.0
            return seconds / scale
        self._decimal_marks.update(mark for mark in ".," if mark in text)
        if _THOUSANDS.fullmatch(text):
            self._doubt = self._doubt or f"line {line}, column '{column.title}': {cell!r}"
        if self._doubt and len(self._decimal_marks) > 1:
            raise InputError(
                f"{self._doubt} may be in thousands, as the file has both commas and points in its "
                "numbers; use one decimal mark, and none between thousands"
            )
        return value


def _spelt_time(text: str) -> float | None:
    """Seconds of `0.5 sec`, of `1:02:03.5` with or without days, or of a date and time."""
    if len(text) > 64:
        return None
    if match := re.fullmatch(r"(-?\d+(?:[.,]\d*)?(?:e[-+]?\d+)?) ?(\D+)", text):
        unit = find_unit("time", match[2])
        return float(match[1].replace(",", ".")) * UNITS["time"][unit] if unit else None
    if match := _DURATION.fullmatch(text):
        *whole, seconds = match.groups("0")
        start = sum(int(x) * size for x, size in zip(whole, (86400, 3600, 60), strict=True))
    elif (match := _DATE.fullmatch(text)) and (minute := _minute(match[1], match[3])) is not None:
        start, seconds = minute, match[2]
    else:
        return None
    return start + float(seconds.replace(",", "."))


@lru_cache(maxsize=16)
def _minute(before: str, after: str) -> int | None:
    """The start of a date's minute. Only differences count, so day and month may be mixed up."""
    from dateutil import parser

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", parser.UnknownTimezoneWarning)
            moment = parser.parse(f"{before}:00{after}", default=datetime(2000, 1, 1))
        return round(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp())
    except (ValueError, OverflowError):
        return None


def _is_echo(head: Sequence[str]) -> bool:
    """Whether lines are messages, as `ros2 topic echo --csv` and `rostopic echo -p` print them."""
    first = next((line for line in head if "," in line), "")
    return "field.name0" in first or bool(_ECHO.match(first))


def _echoed_logs(lines: Iterable[str], notes: Notes) -> list[JointLog]:
    """A log for each set of names and arrays. A line is a message, with its names in any order."""
    streams: dict[tuple[tuple[str, ...], tuple[str, ...]], array[float]] = {}
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    header: list[str] = []
    count = 0
    for line in lines:
        cells = line.strip().split(",")
        if "field.name0" in cells:
            header = cells
        if not cells[0].isdigit():
            continue
        start = header.index("field.name0") if header else 3
        size = next((k for k, cell in enumerate(cells[start:]) if _VALUE.fullmatch(cell)), 0)
        names, rest = tuple(cells[start : start + size]), cells[start + size :]
        joints = orders.setdefault(frozenset(names), names)
        arrays: dict[str, list[str]] = {}
        for channel in CHANNELS:
            if len(cells) != len(header) or f"field.{channel}0" in header:
                taken = size if rest and rest[0] else 1  # ROS 2 leaves a cell for an empty array
                arrays[channel], rest = rest[:taken], rest[taken:]
        arrays = {channel: values for channel, values in arrays.items() if any(values)}
        try:
            if header:
                times = [
                    int(cells[header.index(t)]) / 1e9 for t in ("field.header.stamp", header[0])
                ]
            else:
                times = [int(cells[0]) + int(cells[1]) / 1e9, math.nan]
            row = [
                float(values[names.index(joint)]) for values in arrays.values() for joint in joints
            ]
        except (ValueError, IndexError, OverflowError):
            row = []
        if row and not any(rest) and "position" in arrays and len(set(names)) == size:
            streams.setdefault((joints, tuple(arrays)), array("d")).extend(times + row)
            check_size(count := count + size)
        else:
            notes.add("lines that are no whole JointState left out: {count}")
    logs = []
    for (joints, channels), numbers in streams.items():
        table = np.array(numbers).reshape(-1, 2 + len(joints) * len(channels))
        found: dict[str, Any] = dict(
            zip(channels, np.hsplit(table[:, 2:], len(channels)), strict=True)
        )
        logs.append(JointLog(joints, table[:, 0], **found, received=table[:, 1]))
    return logs
