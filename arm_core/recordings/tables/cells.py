"""From the lines of a CSV file to numbers."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from itertools import islice

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.recordings.notes import Notes
from arm_core.recordings.tables.header import Column

BLOCK_CELLS = 200_000
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ABSENT = {"", "-", "na", "n/a", "#n/a", "null", "none", "#num!", ".nan"}


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line; a space as the delimiter stands for any run of blanks."""
    line = line.strip() if delimiter == " " else line
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"), [])
    except csv.Error:
        return [line]


class CellReader:
    """Reads the `columns` of the lines under a `header`. An empty cell is NaN."""

    def __init__(
        self, header: Sequence[str], delimiter: str, columns: Sequence[Column], notes: Notes
    ) -> None:
        self.header, self.delimiter, self.columns, self.notes = header, delimiter, columns, notes
        self._decimal_marks: set[str] = set()
        self._doubt = ""

    def blocks(self, lines: Iterator[str], first_line: int) -> Iterator[Array]:
        """Blocks of rows, given the number that the first of `lines` has in the file."""
        while block := list(islice(lines, BLOCK_CELLS // len(self.header) + 1)):
            rows = self._plain_block(block)
            if rows is None:
                found = (self._row(line, number) for number, line in enumerate(block, first_line))
                rows = np.array([row for row in found if row]).reshape(-1, len(self.columns))
            first_line += len(block)
            yield rows

    def _plain_block(self, block: list[str]) -> Array | None:
        """All at once, if the lines are complete and hold nothing but numbers."""
        text = "".join(block)
        if text.count(self.delimiter) != len(block) * (len(self.header) - 1):
            return None
        marks = self._decimal_marks | {m for m in ".," if m != self.delimiter and m in text}
        if len(marks) > 1:
            return None
        if "," in marks:
            block = [line.replace(",", ".") for line in block]
        try:
            used = [column.index for column in self.columns]
            rows = np.loadtxt(block, delimiter=self.delimiter, usecols=used, ndmin=2, comments=None)
        except ValueError:
            return None
        self._decimal_marks = marks
        return rows

    def _row(self, line: str, number: int) -> list[float]:
        cells = split_line(line, self.delimiter)
        if not any(cell.strip() for cell in cells) or cells == self.header or line[0] == "#":
            return []
        if any(cell.strip() for cell in cells[len(self.header) :]):
            raise InputError(
                f"line {number}: {len(cells)} cells under a header of {len(self.header)}; "
                "with decimal commas, separate the cells by semicolons"
            )
        if len(cells) < len(self.header) and not line.endswith("\n"):
            self.notes.add(f"line {number}, the last, is cut short and was left out")
            return []
        cells += [""] * (len(self.header) - len(cells))
        values = [self._number(cells[column.index], column, number) for column in self.columns]
        if None not in values:
            return [value for value in values if value is not None]
        if all(value is None or math.isnan(value) for value in values):
            self.notes.add("lines of text left out: {count}")
            return []
        column = self.columns[values.index(None)]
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
            if text.lower() in _ABSENT:
                return math.nan
            return _clock_time(text) if column.quantity == "time" else None
        self._decimal_marks.update(mark for mark in ".," if mark in text)
        if _THOUSANDS.fullmatch(text):
            self._doubt = self._doubt or f"line {line}, column '{column.title}': {cell!r}"
        if self._doubt and len(self._decimal_marks) > 1:
            raise InputError(
                f"{self._doubt} may be in thousands, as the file has both commas and points in its "
                "numbers; use one decimal mark, and none between thousands"
            )
        return value


def _clock_time(text: str) -> float | None:
    """Seconds of `1:02:03.5`, or of an ISO 8601 date and time."""
    if match := re.fullmatch(r"(?:(\d+):)?(\d+):(\d\d(?:\.\d*)?)", text.replace(",", ".")):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None
