"""What the columns of a CSV file mean."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from arm_core.errors import InputError
from arm_core.recordings.joint_log import DEGREE

LONGEST_TITLE = 300
_LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3}
_ANGLES = {"rad": 1.0, "radian": 1.0, "mrad": 1e-3, "deg": DEGREE, "degree": DEGREE, "°": DEGREE}
_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
# The factor to SI. NaN marks units of effort that are no torque.
UNITS = {
    "time": {**_SECONDS, "min": 60.0},
    "stamp": _SECONDS,
    "position": {**_ANGLES, **_LENGTHS},
    "velocity": {"rpm": math.pi / 30}
    | {f"{unit}/{s}": x for unit, x in {**_ANGLES, **_LENGTHS}.items() for s in ("s", "sec")},
    "effort": {"nm": 1.0, "n": 1.0, "nmm": 1e-3, "a": math.nan, "ma": math.nan, "%": math.nan},
}
_TIME_NAMES = ("time", "t", "timestamp", "time_stamp", "stamp")
_SYNONYMS = {"pos": "position", "vel": "velocity", "torque": "effort"}
_QUANTITY = "position|velocity|effort|pos|vel|torque"
_UNIT = r"[\s_]*[\[(](?P<bracketed>[^\[\]()]*)[\])]$|_(?P<plain>deg|rad|s|sec|ms|us|ns)$"


@dataclass(frozen=True)
class Column:
    """A column of `time`, of a message's `stamp`, or of a joint's position, velocity or effort."""

    index: int
    title: str
    quantity: str
    topic: str = ""
    joint: str = ""
    unit: str = ""

    @property
    def scale(self) -> float:
        """The factor that gives SI units."""
        unit, units = re.sub(r"[\s·⋅*.-]", "", self.unit.lower()), UNITS[self.quantity]
        for spelling in (unit, unit.removesuffix("s"), unit.replace("s/", "/")):
            if spelling in units:
                return units[spelling]
        if unit:
            raise InputError(
                f"column '{self.title}': unknown unit '{self.unit}'; use one of: {', '.join(units)}"
            )
        return 1.0


def parse_header(cells: Sequence[str], joints: Sequence[str] = ()) -> list[Column]:
    """The columns that we can use; a name that is one of `joints` gets that spelling."""
    titles = ((index, cell) for index, cell in enumerate(cells) if len(cell) <= LONGEST_TITLE)
    columns = (_parse_title(index, title, joints) for index, title in titles)
    return [column for column in columns if column]


def _parse_title(index: int, title: str, joints: Sequence[str]) -> Column | None:
    name = unicodedata.normalize("NFKC", title).strip().lstrip("#").strip().removeprefix("'")
    unit = ""
    if match := re.search(_UNIT, name, re.IGNORECASE):
        name, unit = name[: match.start()], match["bracketed"] or match["plain"] or ""
    if name.lower().strip("_%") in _TIME_NAMES:
        return Column(index, title, "time", unit=unit)
    if match := re.fullmatch(r"(.*)/header/stamp", name):
        return Column(index, title, "stamp", match[1], unit=unit)
    if match := re.fullmatch(rf"(.*?\S)\s*[/._ ]\s*({_QUANTITY})", name, re.IGNORECASE):
        path, quantity = match[1], match[2].lower()
    elif match := re.fullmatch(rf"(.*/)?({_QUANTITY})[/._ ](.+)", name, re.IGNORECASE):
        path, quantity = (match[1] or "") + match[3], match[2].lower()
    else:
        return None
    return Column(index, title, _SYNONYMS.get(quantity, quantity), *_split(path, joints), unit)


def _split(path: str, joints: Sequence[str]) -> tuple[str, str]:
    """Topic and joint of `shoulder`, or of PlotJuggler's `/joint_states/shoulder`."""
    if path in joints:
        return "", path
    for joint in sorted(joints, key=len, reverse=True):
        parts = path.split("/")
        depth = joint.count("/") + 1
        if _plain("/".join(parts[-depth:])) == _plain(joint):
            return "/".join(parts[:-depth]), joint
    topic, _, joint = path.rpartition("/") if path.startswith("/") else ("", "", path)
    return topic, joint


def _plain(name: str) -> str:
    return re.sub(r"\s+", "_", unicodedata.normalize("NFKC", name).casefold())
