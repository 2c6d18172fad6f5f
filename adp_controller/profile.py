"""A profile: what the controller must know about a driver."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs, topics
from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import within
from arm_core.ros import install

EFFORTS = ("torque", "torque_without_gravity", "current", "none")


@dataclass(frozen=True, eq=False)
class Profile:
    """A checked profile. Vectors are in the order of `joints`; docs/hardware.md has each key."""

    joints: tuple[str, ...]
    rate: float
    adds_gravity: bool
    effort: str
    torque_rate_limit: Array
    torque_limit: Array
    velocity_limit: Array
    tracking_error_limit: Array
    states_topic: str = topics.JOINT_STATES
    commands_topic: str = topics.COMMANDS
    use_sim_time: bool = False
    handover: tuple[str, ...] = ()


def simulator_profile(joints: tuple[str, ...], rate: float) -> Profile:
    """Our own simulator, which has no limits beyond the URDF's."""
    unlimited = np.full(len(joints), np.inf)
    return Profile(joints, rate, False, "torque", unlimited, unlimited, unlimited, unlimited)


def load_profile(name: str) -> Profile:
    """Read a profile file, or a shipped profile by its name."""
    path = Path(name)
    if not path.suffix and not path.exists():
        shipped = {file.stem: file for file in sorted(install.config("profiles").glob("*.yaml"))}
        if name.lower() not in shipped:
            raise UnknownNameError("profile", name, shipped)
        path = shipped[name.lower()]
    with within(path):
        return parse_profile(inputs.parse_yaml(inputs.read_bytes(path)))


def parse_profile(content: Any) -> Profile:
    """Check a profile's content."""
    keys = [field.name for field in fields(Profile)]
    entries = inputs.mapping(content, keys, ("joints", "rate", "effort", "torque_rate_limit"))
    if "adds_gravity" not in entries:
        raise InputError(
            "'adds_gravity' is missing, and has no default: a wrong guess drops the arm or throws "
            "it up. Write true if the robot holds itself up under zero torque, and false if not"
        )
    with within("joints"):
        joints = _words(entries.pop("joints"))
        if len(set(joints)) < len(joints):
            raise InputError("a joint is listed twice; list it once")
    defaults = {"torque_limit": np.inf, "velocity_limit": np.inf, "tracking_error_limit": 0.2}
    values: dict[str, Any] = {key: np.full(len(joints), value) for key, value in defaults.items()}
    for key, entry in entries.items():
        with within(key):
            values[key] = _limit(entry, joints) if key.endswith("_limit") else _READERS[key](entry)
    return Profile(joints, **values)


def _words(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not value:
        raise InputError("expected a list, like [first, second]")
    return tuple(str(word) for word in value)


def _limit(value: Any, joints: tuple[str, ...]) -> Array:
    limit = inputs.vector(value, joints, broadcast=True)
    if limit.min() <= 0:
        raise InputError(f"{limit.min():g} is not positive; give a limit above zero")
    return limit


def _topic(value: Any) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", str(value), re.ASCII):
        raise InputError(f"'{value}' is not a topic name; use letters, digits, _ and /")
    return str(value)


_READERS = {
    "rate": lambda value: inputs.bounded(value, 100, 2000),
    "adds_gravity": inputs.flag,
    "effort": lambda value: inputs.choice(value, "meaning", EFFORTS),
    "states_topic": _topic,
    "commands_topic": _topic,
    "use_sim_time": inputs.flag,
    "handover": _words,
}
