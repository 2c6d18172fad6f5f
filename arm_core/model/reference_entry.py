"""The `reference` entry of a task file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.references import Goal, Reference, Sinusoid, Waypoints

KINDS = ("goal", "goals", "sinusoid", "waypoints", "recording")


def parse_references(
    kind: str, value: Any, arm: Arm, read_recording: Callable[[str], Reference]
) -> tuple[Reference, ...]:
    """One reference; or one for each motion, under `goals`; or none, if they are `unknown`."""
    if kind in ("goal", "goals") and str(value).strip().lower() == "unknown":
        return ()
    if kind == "goal":
        return (Goal(inputs.vector(value, arm.joints)),)
    if kind == "goals":
        return tuple(Goal(inputs.vector(goal, arm.joints)) for goal in _items(value, "goals"))
    if kind == "sinusoid":
        return (_sinusoid(value, arm),)
    if kind == "waypoints":
        return (parse_waypoints(value, arm),)
    return (read_recording(str(value)),)


def parse_waypoints(value: Any, arm: Arm) -> Waypoints:
    """Read a list of `{time, position}`, each with an optional `velocity` and `acceleration`."""
    times: list[float] = []
    columns: dict[str, list[Any]] = {"position": [], "velocity": [], "acceleration": []}
    for index, item in enumerate(_items(value, "`{time: 1, position: [..]}`"), start=1):
        with within(f"waypoint {index}"):
            point = inputs.mapping(item, ("time", *columns), required=("time", "position"))
            with within("time"):
                time = inputs.bounded(point.pop("time"), 0, 86_400)
                if times and time <= times[-1]:
                    raise InputError(f"{time:g} s is not after the previous waypoint's time")
                times.append(time)
            for key, entry in point.items():
                with within(key):
                    columns[key].append(inputs.vector(entry, arm.joints))
    for key, rows in columns.items():
        if 0 < len(rows) < len(times):
            raise InputError(f"only some waypoints have a {key}; give it for all or for none")
    position, velocity, acceleration = (np.array(rows) for rows in columns.values())
    return Waypoints(
        np.array(times),
        position,
        velocity if velocity.size else None,
        acceleration if acceleration.size else None,
    )


def _items(value: Any, example: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise InputError(f"expected a list of {example}")
    return value


def _sinusoid(value: Any, arm: Arm) -> Sinusoid:
    keys = ("offset", "amplitude", "frequency", "phase")
    entries = inputs.mapping(value, keys, required=("amplitude", "frequency"))
    vectors = []
    for key in keys:
        with within(key):
            vectors.append(inputs.vector(entries.get(key, 0), arm.joints, broadcast=True))
    return Sinusoid(*vectors)
