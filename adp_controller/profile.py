"""A profile: what the controller must know about a driver, and what that makes of a task."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs, topics
from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.rotors import known_rotor_inertia
from arm_core.model.task import FROM_TOPIC, Task
from arm_core.ros import install
from arm_core.task_file import make_task

EFFORTS = ("torque", "torque_without_gravity", "current", "none")
POSITION_MARGIN = 0.05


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
    joint_order_checked: bool = False
    prefix: str | None = None

    def for_arm(self, arm: Arm) -> "Profile":
        """The profile with the arm's names for its joints, of which only `prefix` may differ."""
        names, prefixes = self.joints, [""]
        if self.prefix is not None:
            names = tuple(joint.removeprefix(self.prefix) for joint in names)
            prefixes = [joint.removesuffix(names[0]) for joint in arm.joints]
        for prefix in prefixes:
            if set(joints := tuple(prefix + name for name in names)) == set(arm.joints):
                return replace(self, joints=joints, prefix=None)
        raise InputError(
            f"the profile commands joints {', '.join(self.joints)}, but the task moves "
            f"{', '.join(arm.joints)}; list the same `joints` in both, and in the profile "
            "in the order of the driver's effort controller"
        )


@dataclass(frozen=True, eq=False)
class Limits:
    """The tighter of the URDF's and the profile's, in the arm's order, and the seconds per tick.

    `margin` is the distance that the arm keeps from its position limits.
    """

    period: float
    torque: Array
    torque_rate: Array
    velocity: Array
    tracking_error: Array
    margin: Array

    @classmethod
    def of(cls, arm: Arm, profile: Profile) -> "Limits":
        """Combine the two, which must speak of the same joints."""
        profile = profile.for_arm(arm)
        order = [profile.joints.index(joint) for joint in arm.joints]
        return cls(
            1 / profile.rate,
            np.minimum(arm.torque_limit, profile.torque_limit[order]),
            profile.torque_rate_limit[order],
            np.minimum(arm.velocity_limit, profile.velocity_limit[order]),
            profile.tracking_error_limit[order],
            np.minimum(POSITION_MARGIN, 0.05 * (arm.upper_limit - arm.lower_limit)),
        )

    def require_finite(self, arm: Arm) -> None:
        """Hardware is never driven without a torque and a speed limit on every joint."""
        for key, limit in (("torque_limit", self.torque), ("velocity_limit", self.velocity)):
            if np.isinf(limit).any():
                raise InputError(
                    f"the URDF gives joint '{arm.joints[limit.argmax()]}' no "
                    f"{key.replace('_', ' ')}; add `{key}` to the profile"
                )


def hardware_task(task: Task, profile: Profile, simulated: bool = False) -> Task:
    """The task with a known arm's rotor inertias, if it has none; refused if it lacks a limit.

    Args:
        simulated: Whether the driver is a simulator, which may or may not model the motors.
    """
    Limits.of(task.arm, profile).require_finite(task.arm)
    if (missing := np.isnan(stated := task.stated_rotor_inertia)).any():
        known = np.where(missing, known_rotor_inertia(task.arm), stated)
        if np.isnan(known).any():
            raise InputError(
                f"'rotor_inertia' is missing, and joint '{task.arm.joints[known.argmax()]}' is no "
                "part of a known arm; without it a geared joint cannot be braked. For each joint, "
                "give the rotor's inertia from the motor's data sheet times the gear ratio "
                "squared, in kg·m² (0 for a direct drive), or take the task that `arm-learning "
                "identify` writes. The true value may be from half to three times the one given"
            )
        if known[missing].any() and simulated:
            raise InputError(
                "'rotor_inertia' is missing, and a simulator may lack the real arm's motors. Give "
                f"the simulator's armature, or 0 if it has none; the real arm has {known.tolist()}"
            )
        if known[missing].any():
            urdf = task.arm.urdf if task.entries["robot"] == FROM_TOPIC else None
            task = make_task({**task.describe(), "rotor_inertia": known.tolist()}, urdf=urdf)
    task.arm.require_inertia()
    return task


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


_READERS: dict[str, Callable[[Any], Any]] = {
    "rate": lambda value: inputs.bounded(value, 100, 2000),
    "adds_gravity": inputs.flag,
    "effort": lambda value: inputs.choice(value, "meaning", EFFORTS),
    "states_topic": _topic,
    "commands_topic": _topic,
    "use_sim_time": inputs.flag,
    "handover": _words,
    "prefix": str,
    "joint_order_checked": inputs.flag,
}
