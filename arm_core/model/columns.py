"""What a task declares about its recordings under `columns`: names, places and units."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.motion import CHANNELS

DEGREE = math.pi / 180
KEYS = ("joints", "time", "rate", *CHANNELS, "units")


def _spellings(factors: Mapping[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


def _per_second(units: Mapping[str, float]) -> dict[str, float]:
    return {f"{unit}/{s}": x for unit, x in units.items() for s in ("s", "sec", "second")}


_ANGLES = _spellings({"rad radian": 1.0, "mrad": 1e-3, "deg degree °": DEGREE})
_LENGTHS = _spellings({"m meter metre": 1.0, "cm": 1e-2, "mm millimeter millimetre": 1e-3})
_TURNING = {*_ANGLES, *_per_second(_ANGLES), "rpm"}
_SLIDING = {*_LENGTHS, *_per_second(_LENGTHS)}
# Efforts that are proportional to the torque by a gain that the recording does not give.
CURRENTS = _spellings({"a amp ampere": 1.0, "ma": 1e-3, "%": 1.0})
# For each quantity, the factor from a unit to SI.
UNITS = {
    "time": _spellings(
        {
            "s sec second": 1.0,
            "ms msec millisecond": 1e-3,
            "us μs usec μsec microsecond": 1e-6,
            "ns nsec nanosecond": 1e-9,
            "min minute": 60.0,
            "h hr hour": 3600.0,
            "day": 86400.0,
        }
    ),
    "position": _ANGLES | _LENGTHS,
    "velocity": _per_second(_ANGLES | _LENGTHS) | {"rpm": math.pi / 30},
    "effort": {"nm": 1.0, "n": 1.0, "nmm": 1e-3, "mnm": 1e-3} | CURRENTS,
}


def find_unit(quantity: str, text: str) -> str | None:
    """The key of `UNITS[quantity]` that `text` spells, in any case, singular or plural."""
    unit = re.sub(r"[\s·⋅*.-]", "", unicodedata.normalize("NFKC", text).lower())
    spellings = (unit, unit.removesuffix("s"), unit.replace("s/", "/"))
    return next((spelling for spelling in spellings if spelling in UNITS[quantity]), None)


def known_unit(quantity: str, text: str) -> str:
    """The same, for a unit that must be known."""
    if unit := find_unit(quantity, text):
        return unit
    raise InputError(
        f"unknown unit '{text[:40]}' of {quantity}; use one of: {', '.join(UNITS[quantity])}"
    )


@dataclass(frozen=True)
class Columns:
    """How to find an arm's joints in a recording. `Columns()` is for a recording without an arm.

    Attributes:
        names: What the recording calls each of the arm's joints.
        chain: The same names from the base outwards, the order of columns that only have numbers.
        sliding: The names of the prismatic joints.
        places: For `time` and each channel that the task places, the titles or numbers (from 1)
            of its columns in a CSV file. A channel with no places is not to be read.
        rate: Rows per second, for a file that has no time.
        units: By quantity, the unit of whatever does not name its own.
    """

    names: tuple[str, ...] = ()
    chain: tuple[str, ...] = ()
    sliding: frozenset[str] = frozenset()
    places: Mapping[str, tuple[str | int, ...]] = field(default_factory=dict)
    rate: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)

    def unit(self, channel: str, name: str) -> str:
        """A joint's declared unit, or "". Degrees say nothing of a prismatic joint, and so on."""
        unit = self.units.get(channel, "")
        return "" if unit in (_TURNING if name in self.sliding else _SLIDING) else unit

    def scale(self, channel: str) -> Array:
        """(n,) the factors that turn a channel into SI units."""
        return np.array([UNITS[channel].get(self.unit(channel, name), 1.0) for name in self.names])


def parse_columns(entry: Any, arm: Arm) -> Columns:
    """Check a task's `columns`, which may be None."""
    with within("columns"):
        entries = inputs.mapping({} if entry is None else entry, KEYS)
        with within("joints"):
            names = tuple(map(str, _per_joint(entries.get("joints", "{joint}"), arm, arm.joints)))
        places: dict[str, tuple[str | int, ...]] = {}
        if "time" in entries:
            if "rate" in entries:
                raise InputError("give `time` or `rate`, not both")
            with within("time"):
                places["time"] = (_place(entries["time"]),)
        for channel in CHANNELS:
            if channel != "position" and str(entries.get(channel, "")).lower() == "none":
                places[channel] = ()
            elif channel in entries:
                with within(channel):
                    places[channel] = _per_joint(entries[channel], arm, names)
        taken = [place for listed in places.values() for place in listed]
        for place in (place for place in taken if taken.count(place) > 1):
            raise InputError(f"column {place!r} is given twice; give each quantity its own")
        with within("rate"):
            rate = inputs.bounded(entries["rate"], 0.01, 1e6) if "rate" in entries else None
        with within("units"):
            given = inputs.mapping(entries.get("units", {}), UNITS)
            units = {key: known_unit(key, str(_place(unit))) for key, unit in given.items()}
    order = np.argsort([arm.model.getJointId(joint) for joint in arm.joints])
    sliding = frozenset(name for name, slides in zip(names, arm.prismatic, strict=True) if slides)
    return Columns(names, tuple(names[i] for i in order), sliding, places, rate, units)


def _per_joint(value: Any, arm: Arm, names: tuple[str, ...]) -> tuple[str | int, ...]:
    """A list; entries by joint, with `names` for the others; or a pattern of `names`."""
    if isinstance(value, dict) and value != {"joint": None}:
        for joint in (joint for joint in value if str(joint) not in arm.joints):
            raise UnknownNameError("joint", joint, arm.joints)
        given = {str(joint): place for joint, place in value.items()}
        value = [given.get(joint, name) for joint, name in zip(arm.joints, names, strict=True)]
    elif isinstance(value, str) and "{joint}" in value:
        value = [value.replace("{joint}", name) for name in names]
    if not isinstance(value, list) or len(value) != arm.dof:
        raise InputError(
            f"expected a list with an entry for each of {', '.join(arm.joints)}, "
            'or a pattern in quotes, like "left_{joint}"'
        )
    places = tuple(map(_place, value))
    if len(set(places)) < len(places):
        raise InputError("an entry stands twice; give each joint its own")
    return places


def _place(value: Any) -> str | int:
    if (isinstance(value, str) and value.strip()) or (type(value) is int and value > 0):
        return value
    raise InputError("expected a name, or a column's number counted from 1")
