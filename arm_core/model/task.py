"""The task: an arm, a reference and a cost. It goes into `learn`, comes out, and drives the arm."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model import packages
from arm_core.model.arm import Arm
from arm_core.model.columns import parse_columns
from arm_core.model.cost import Cost, parse_cost
from arm_core.model.integrators import INTEGRATORS
from arm_core.model.primitive import Primitive, parse_primitive
from arm_core.model.references import Goal, Reference, Sinusoid, Waypoints
from arm_core.model.uncertainty import Uncertainty, parse_uncertainty
from arm_core.model.urdf import BUILT_IN

FORMAT = 1
LAWS = ("rollout", "paper")
REFERENCES = ("goal", "goals", "sinusoid", "waypoints", "recording")
LONGEST_LAG = 0.05  # seconds
FROM_TOPIC = "robot_description"
KEYS = (
    "format",
    "robot",
    "xacro_args",
    "joints",
    "friction_velocity",
    "rotor_inertia",
    "velocity_lag",
    "model_uncertainty",
    "columns",
    "obstacles",
    "clearance",
    "reference",
    "integrator",
    "step",
    "law",
    "cost",
    "primitive",
)


class DescriptionNeededError(InputError):
    """The task takes its URDF from a topic, and none was given."""


@dataclass(frozen=True, eq=False)
class Task:
    """A checked task file.

    Attributes:
        references: One reference; or one for each motion; or none, if goals are to be learned.
        goal_per_motion: Whether each motion has a goal of its own, known or not.
        step: Seconds between the rows of a plan, if the file says.
        entries: The file's other entries, with absolute paths, for writing it out again.
    """

    arm: Arm
    references: tuple[Reference, ...]
    goal_per_motion: bool
    cost: Cost
    integrator: str
    step: float | None
    law: str
    entries: dict[str, Any]

    def __post_init__(self) -> None:
        # Identifying the arm, or learning from people, needs no forward dynamics.
        if self.cost.terms:
            with within("robot"):
                self.arm.require_inertia()

    @property
    def from_people(self) -> bool:
        """Whether cost and reference are left to be learned from people's demonstrations."""
        return not self.cost.terms

    @property
    def stated_rotor_inertia(self) -> Array:
        """(n,) in kg·m², with NaN where the file gives none. The arm has 0 there."""
        return np.array(self.entries.get("rotor_inertia"), float) + np.zeros(self.arm.dof)

    @property
    def velocity_lag(self) -> float:
        """Seconds by which the driver's velocities are later than its positions."""
        return float(self.entries.get("velocity_lag", 0.0))

    @cached_property
    def primitive(self) -> Primitive | None:
        """The cost that was learned from people's demonstrations, if the task has one."""
        if "primitive" not in self.entries:
            return None
        with within("primitive"):
            return parse_primitive(self.entries["primitive"], self.arm)

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """How far the real arm and its sensors may be from the model; None if they are exact."""
        with within("model_uncertainty"):
            return _uncertainty(self.entries.get("model_uncertainty"), self.arm)

    @property
    def reference(self) -> Reference:
        """The one reference that tracking and planning need."""
        if self.from_people and not self.references:
            raise InputError(
                "reference: this needs a task with a `reference` and a `cost`, "
                "such as the one that `plan --tracking-task` writes"
            )
        if len(self.references) != 1:
            raise InputError(
                "reference: this needs exactly one known reference, such as `goal: [..]`, "
                f"but the task has {len(self.references) or 'an unknown goal'}"
            )
        return self.references[0]

    @property
    def fingerprint(self) -> str:
        """A digest of what agents must have in common. Weights are no part of it."""
        references = [reference.parameters().round(9).tolist() for reference in self.references]
        common = (self.arm.fingerprint, references, self.goal_per_motion, self.integrator)
        doubt = self.uncertainty and self.uncertainty.fingerprint
        return hashlib.sha256(repr((*common, doubt, self.cost.names)).encode()).hexdigest()[:16]

    def with_weights(self, weights: Array | None) -> "Task":
        """The same task with other weights, or with none."""
        return replace(self, cost=self.cost.with_weights(weights))

    def with_entries(self, **entries: Any) -> "Task":
        """The same task with these entries of its file replaced. None removes one."""
        merged = {**self.entries, **entries}
        return replace(self, entries={k: v for k, v in merged.items() if v is not None})

    def with_goals(self, goals: Array) -> "Task":
        """The same task with a goal (n,), or with a goal for each motion (motions, n)."""
        several = goals.ndim == 2
        return replace(
            self,
            references=tuple(Goal(goal) for goal in goals.reshape(-1, self.arm.dof)),
            goal_per_motion=several,
            entries={**self.entries, "reference": {"goals" if several else "goal": goals.tolist()}},
        )

    def describe(self, folder: Path | None = None) -> dict[str, Any]:
        """The file's content, with paths relative to `folder` if one is given."""

        def plain(value: Any) -> Any:
            if isinstance(value, Path):
                return os.path.relpath(value, folder.resolve()) if folder else str(value)
            return {k: plain(v) for k, v in value.items()} if isinstance(value, dict) else value

        content = {
            **plain(self.entries),
            "format": FORMAT,
            "joints": list(self.arm.joints),
            "integrator": self.integrator,
            "step": self.step,
            "law": None if self.law == LAWS[0] else self.law,
            "cost": self.cost.describe() or None,
        }
        return {key: content[key] for key in KEYS if content.get(key) is not None}


def parse_task(
    content: Any,
    folder: Path,
    read_recording: Callable[[Path, Arm], Reference],
    urdf: str | None = None,
) -> Task:
    """Check a task file's content.

    Args:
        folder: What the file's paths are relative to.
        read_recording: Turns a recording into a reference.
        urdf: A description that takes the place of the file's `robot`.
    """
    entries = inputs.mapping(content, KEYS, required=("robot",))
    if entries.get("format", FORMAT) != FORMAT:
        raise InputError(f"format: this release reads format {FORMAT}; upgrade arm-learning")
    robot = str(entries["robot"]).strip()
    named = robot.lower() in (*BUILT_IN, FROM_TOPIC)
    with within("robot"):
        entries["robot"] = robot.lower() if named else _path(folder, robot)
    arm = _parse_arm(entries, urdf)
    parse_columns(entries.get("columns"), arm)
    if "obstacles" in entries or "clearance" in entries:
        from arm_core.model.scene import parse_obstacles  # it imports the collision library

        parse_obstacles(entries)
    if "velocity_lag" in entries:
        with within("velocity_lag"):
            entries["velocity_lag"] = inputs.bounded(entries["velocity_lag"], 0, LONGEST_LAG)
    if "model_uncertainty" in entries:
        with within("model_uncertainty"):
            if str(doubt := entries["model_uncertainty"]).lower().endswith(".json"):
                entries["model_uncertainty"] = _path(folder, str(doubt))
            if isinstance(doubt, (list, dict)):
                raise InputError("give a number such as 0.12, or the file that `identify` wrote")
            _uncertainty(entries["model_uncertainty"], arm)
    references: tuple[Reference, ...] = ()
    kind, cost = "", Cost(())
    if "reference" in entries or "cost" in entries:
        for key in {"reference", "cost"} - entries.keys():
            raise InputError(
                f"'{key}' is missing; add it, or leave out both 'reference' and 'cost' "
                "to learn them from people's demonstrations"
            )
        with within("reference"):
            given = inputs.mapping(entries["reference"], REFERENCES)
            if len(given) != 1:
                raise InputError(f"give exactly one of: {', '.join(REFERENCES)}")
            ((kind, value),) = given.items()
            if kind == "recording":
                value = _path(folder, str(value))
            entries["reference"] = {kind: value}
            with within(kind):
                references = _parse_references(
                    kind, value, arm, lambda p: read_recording(Path(p), arm)
                )
        with within("cost"):
            cost = parse_cost(entries.pop("cost"), arm)
    with within("step"):
        step = inputs.bounded(entries["step"], 1e-4, 10) if "step" in entries else None
    integrator = inputs.choice(entries.get("integrator", "rk4"), "integrator", INTEGRATORS)
    law = inputs.choice(entries.get("law", LAWS[0]), "law", LAWS)
    task = Task(arm, references, kind == "goals", cost, integrator, step, law, entries)
    if task.primitive and cost.terms:
        raise InputError("primitive: it takes the place of 'reference' and 'cost'; keep one kind")
    return task


# A task's copies share its arm, so its file is read once.
_uncertainty = lru_cache(maxsize=16)(parse_uncertainty)


def _path(folder: Path, text: str) -> Path:
    if not text.isprintable():
        raise InputError(f"{text!r} is not a path; write it with / and without double quotes")
    # A link keeps its own name, which decides whether it is expanded as xacro.
    path = packages.resolve(text, folder)
    return Path(os.path.realpath(path.parent), path.name)


def _parse_arm(entries: dict[str, Any], urdf: str | None) -> Arm:
    joints = entries.get("joints")
    if joints is not None:
        if not isinstance(joints, list) or not joints:
            raise InputError("joints: expected a list of names, like [shoulder, elbow]")
        joints = [str(name) for name in joints]
    arguments = entries.get("xacro_args", {})
    if not isinstance(arguments, dict):
        raise InputError("xacro_args: expected entries like {ur_type: ur5e}")
    with within("friction_velocity"):
        friction_velocity = inputs.bounded(entries.get("friction_velocity", 1.0), 1e-3, 100)
    rotors = entries.get("rotor_inertia", 0)
    if isinstance(rotors, list):  # null stands for one that is not known
        rotors = [0 if value is None else value for value in rotors]
    physics = {
        "friction_velocity": friction_velocity,
        "rotor_inertia": rotors,
    }
    with within("robot"):
        if urdf is not None:
            return Arm(urdf, joints, **physics)
        if entries["robot"] == FROM_TOPIC:
            raise DescriptionNeededError(f"`{FROM_TOPIC}` needs a driver; here, give a URDF file")
        arguments = {
            str(key): str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in arguments.items()
        }
        return Arm.load(entries["robot"], joints, arguments, **physics)


def _parse_references(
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
        return (_waypoints(value, arm),)
    return (read_recording(str(value)),)


def _waypoints(value: Any, arm: Arm) -> Waypoints:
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
