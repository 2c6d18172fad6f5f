"""Where a CSV file's numbers start, and what its columns mean."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from arm_core.errors import InputError
from arm_core.model.columns import Columns, find_unit

DELIMITERS = ",;\t| "
MAX_TITLE_LINES = 200
LONGEST_TITLE = 300
ABSENT = {"", "-", "na", "n/a", "#n/a", "null", "none", "#num!", ".nan", "nat", "<na>"}
_TIME = re.compile(r"t|(?:elapsed|sim|date)?[ _]?time|(?:time)?[ _]?stamp|elapsed|seconds")
_SYNONYMS = {"pos": "position", "vel": "velocity", "torque": "effort"}
_QUANTITY = "position|velocity|effort|pos|vel|torque"
_BRACKETS = re.compile(r"[\s_]*[\[(]([^\[\]()]*)[\])]$")
_SUFFIX = re.compile(r"(?:\s+in)?[\s_/]+([^\s_/]+(?:/s)?)$")
# Columns that number the joints from the base, as textbooks and Universal Robots' RTDE do. Of
# those that a file has for one quantity, the first is read. Each with its quantity and unit.
_NUMBERED = {
    "actual_q": ("position", "rad"),
    "actual_qd": ("velocity", "rad/s"),
    "actual_current_as_torque": ("effort", "Nm"),
    "actual_current": ("effort", "A"),
    "target_moment": ("effort", "Nm"),
    "q": ("position", ""),
    "qd": ("velocity", ""),
    "dq": ("velocity", ""),
    "tau": ("effort", ""),
}


@dataclass(frozen=True)
class Column:
    """A column of `time`, of a message's `stamp`, or of a joint's position, velocity or effort."""

    index: int
    title: str
    quantity: str
    topic: str = ""
    joint: str = ""
    unit: str = ""


@dataclass(frozen=True)
class Layout:
    """The columns that we can use, under a `header`. The numbers follow the first `start` lines."""

    start: int
    delimiter: str
    header: list[str]
    columns: list[Column]


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line; a space as the delimiter stands for any run of blanks."""
    line = line.strip() if delimiter == " " else line
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"), [])
    except csv.Error:
        return [line]


def find_layout(lines: Sequence[str], declared: Columns) -> Layout:
    """The layout that a file's first lines show, given what the task declares."""
    places = [place for listed in declared.places.values() for place in listed]
    titles = [place for place in places if isinstance(place, str)]
    if not titles and "position" in declared.places:
        layout = _at_first_numbers(lines, declared, [int(place) for place in places])
    else:
        layout = _at_header(lines, declared, titles)
    unique: dict[tuple[str, str, str, str], Column] = {}
    for column in layout.columns:
        key = column.topic, column.joint, column.quantity, "" if column.joint else column.title
        if (first := unique.setdefault(key, column)) is not column:
            raise InputError(
                f"line {layout.start}: columns {first.index + 1} and {column.index + 1} both hold "
                f"'{column.title}'; keep one"
            )
    return _with_one_clock(_with_row_of_units(layout, lines, declared), lines)


def _at_header(lines: Sequence[str], declared: Columns, titles: list[str]) -> Layout:
    needed, hint = {"position"} if declared.rate else {"position", "time"}, ""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        for delimiter in DELIMITERS if titles or re.search("(?i)time|pos|q", line) else ():
            header = split_line(line.lstrip("#"), delimiter)
            columns = _columns(header, declared)
            if (
                header
                and not header[0]
                and ":" in "".join(lines[number : number + 1]).partition(delimiter)[0]
            ):
                columns.append(Column(0, "", "time"))  # the unnamed index of a pandas table
            absent = [title for title in titles if _find(title, header) is None]
            lacking = needed - {column.quantity for column in columns}
            if not absent and not lacking:
                return Layout(number, delimiter, header, columns)
            if (columns or len(absent) < len(titles)) and len(header) > 1 and not hint:
                what = f"column '{absent[0]}'" if absent else f"{min(lacking)} column"
                hint = f" (line {number} has no {what})"
    wanted = f"'{titles[0]}' and the task's other" if titles else "`time` and `<joint>/position`"
    raise InputError(
        f"found no header with {wanted} columns{hint}; give a bag, or a CSV file that starts like "
        "`time,shoulder/position,elbow/position`, or say in the task where they are, like "
        "`columns: {time: 1, position: [2, 3]}`, with `rate: 100` for a file without times"
    )


def _at_first_numbers(lines: Sequence[str], declared: Columns, places: list[int]) -> Layout:
    """For columns that are given by number. The line before their first values has the titles."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in sorted(DELIMITERS, key=", ".__contains__):
            cells = split_line(line, delimiter)
            if len(cells) >= max(places) and all(
                is_number(cells[int(place) - 1]) for place in declared.places["position"]
            ):
                header = split_line(lines[number - 1], delimiter) if number else []
                header = header if len(header) == len(cells) else [""] * len(cells)
                columns = _columns(header, declared)
                if declared.rate or any(column.quantity == "time" for column in columns):
                    return Layout(number, delimiter, header, columns)
                raise InputError(
                    "columns: add `time`, a column's number, or `rate`, rows per second"
                )
    raise InputError(f"no line has numbers in {max(places)} columns; check the task's `columns`")


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return bool(re.fullmatch(r"'?[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", cell.strip()[:100]))


def _columns(header: Sequence[str], declared: Columns) -> list[Column]:
    """The columns that the task places, and for other quantities those whose titles tell."""
    titles = [(index, title) for index, title in enumerate(header) if len(title) <= LONGEST_TITLE]
    columns = [column for entry in titles if (column := _by_title(*entry, declared.names))]
    if not any(column.quantity == "position" for column in columns):
        columns += _by_number(titles, declared.chain)
    placed = []
    for quantity, places in declared.places.items():
        for place, joint in zip(
            places, [""] if quantity == "time" else declared.names, strict=False
        ):
            index = place - 1 if isinstance(place, int) else _find(place, header)
            if index is not None and index < len(header):
                name, unit = _name_and_unit(header[index])
                own = _by_title(index, header[index], ())
                unit = unit or (own.unit if own else name * bool(find_unit(quantity, name)))
                placed.append(
                    Column(index, header[index] or str(index + 1), quantity, "", joint, unit)
                )
    settled = {*declared.places, *(("time", "stamp") if declared.rate else ())}
    settled |= {"stamp"} if "time" in settled else set()
    taken = {column.index for column in placed}
    return placed + [c for c in columns if c.quantity not in settled and c.index not in taken]


def _find(title: str, header: Sequence[str]) -> int | None:
    """The column of this title, which may lack the unit or differ in letter case."""
    for spell in (str.strip, _plain, lambda cell: _plain(_name_and_unit(cell)[0])):
        spelt = [spell(cell[:LONGEST_TITLE]) for cell in header]
        if spelt.count(spell(title)) == 1:
            return spelt.index(spell(title))
    return None


def _name_and_unit(title: str) -> tuple[str, str]:
    name = unicodedata.normalize("NFKC", title).strip().lstrip("#").strip().removeprefix("'")
    match = _BRACKETS.search(name)
    return (name[: match.start()], match[1]) if match and not match[1].isdigit() else (name, "")


def _by_title(index: int, title: str, joints: Sequence[str]) -> Column | None:
    name, unit = _name_and_unit(title)
    if not unit and (match := _SUFFIX.search(name)):
        shorter = _by_name(Column(index, title, "", unit=match[1]), name[: match.start()], joints)
        if shorter and find_unit(shorter.quantity.replace("stamp", "time"), match[1]):
            return shorter
    return _by_name(Column(index, title, "", unit=unit), name, joints)


def _by_name(column: Column, name: str, joints: Sequence[str]) -> Column | None:
    if _TIME.fullmatch(name.lower().strip("_%")):
        return replace(column, quantity="time")
    if match := re.fullmatch(r"(.*)/header/stamp", name):
        return replace(column, quantity="stamp", topic=match[1])
    if match := re.fullmatch(rf"(.*?\S)\s*[/._ ]\s*({_QUANTITY})", name, re.IGNORECASE):
        path, quantity = match[1], match[2].lower()
    elif match := re.fullmatch(rf"(.*/)?({_QUANTITY})[/._ ](.+)", name, re.IGNORECASE):
        path, quantity = (match[1] or "") + match[3], match[2].lower()
    else:
        return None
    topic, joint = _split(path, joints)
    return replace(column, quantity=_SYNONYMS.get(quantity, quantity), topic=topic, joint=joint)


def _by_number(titles: list[tuple[int, str]], chain: Sequence[str]) -> list[Column]:
    """Columns like `actual_q_0`. They get the joints' names only if there is one for each."""
    series: dict[str, dict[int, Column]] = {}
    for index, title in titles:
        name, unit = _name_and_unit(title)
        match = re.fullmatch(r"([a-z_]+?)[ _\[(]?(\d{1,3})[\])]?", name.lower())
        if match and match[1] in _NUMBERED:
            quantity, usual = _NUMBERED[match[1]]
            column = Column(index, title, quantity, "", match[2], unit or usual)
            series.setdefault(match[1], {})[int(match[2])] = column
    chosen: dict[str, list[Column]] = {}
    for stem in filter(series.__contains__, _NUMBERED):
        columns = [column for _, column in sorted(series[stem].items())]
        if len(columns) == len(chain):
            columns = [replace(c, joint=joint) for c, joint in zip(columns, chain, strict=True)]
        chosen.setdefault(columns[0].quantity, columns)
    return [column for columns in chosen.values() for column in columns]


def _split(path: str, joints: Sequence[str]) -> tuple[str, str]:
    """Topic and joint of `shoulder`, or of PlotJuggler's `/joint_states/shoulder`."""
    if path in joints:
        return "", path
    for joint in sorted(joints, key=len, reverse=True):
        parts = path.removeprefix("- ").split("/")
        depth = joint.count("/") + 1
        if _plain("/".join(parts[-depth:])) == _plain(joint):
            return "/".join(parts[:-depth]), joint
    topic, _, joint = path.rpartition("/") if path.startswith("/") else ("", "", path)
    return topic, joint.removeprefix("- ")


def _plain(name: str) -> str:
    return re.sub(r"\s+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def _with_row_of_units(layout: Layout, lines: Sequence[str], declared: Columns) -> Layout:
    """Text right under the header names units. An unknown one is refused where it is needed."""
    for number, line in enumerate(lines[layout.start :], start=layout.start + 1):
        cells = split_line(line.lstrip("#"), layout.delimiter)
        units = [cell.strip(" []()") for cell in cells] + [""] * len(layout.header)
        named = [
            (c, units[c.index]) for c in layout.columns if units[c.index].lower() not in ABSENT
        ]
        known = [find_unit(c.quantity.replace("stamp", "time"), unit) for c, unit in named]
        remark = line.startswith("#") or len(named) < 2
        if not named or cells == layout.header or (remark and not any(known)):
            if any(map(is_number, cells)):
                break
        elif not any(known) and any(
            re.match(r"'?[-+−.,]*(\d|nan|inf)", unit.lower()) for _, unit in named
        ):
            break
        else:
            found = {
                column: replace(column, unit=unit)
                for (column, unit), key in zip(named, known, strict=True)
                if key or not (column.unit or column.quantity in declared.units)
            }
            return replace(layout, start=number, columns=[found.get(c, c) for c in layout.columns])
    return layout


def _with_one_clock(layout: Layout, lines: Sequence[str]) -> Layout:
    """Of several time columns, the one that ticks most often; of equals, `time`, or the first."""
    clocks = [column for column in layout.columns if column.quantity == "time"]
    rows = [split_line(line, layout.delimiter) for line in lines[layout.start :] if clocks[1:]]
    ticks = {c: len({row[c.index] for row in rows if len(row) > c.index}) for c in clocks}
    fine = [clock for clock in clocks if ticks[clock] >= 0.9 * max(ticks.values())]
    best = sorted(fine, key=lambda clock: _name_and_unit(clock.title)[0].lower() != "time")[:1]
    return replace(layout, columns=[c for c in layout.columns if c not in clocks or c in best])
