"""Segments: stretches of motion, thinned and completed, in the form that estimators take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.noise import noise_level
from arm_core.model.references import Goal, Reference
from arm_core.model.task import Task
from arm_core.optimal.steps import Horizon
from arm_core.recordings.tracking import LoggedReference
from ioc_agents.preprocessing import (
    Thinning,
    choose_thinning,
    complete,
    find_levels,
    has_stiction,
    measured_saturation,
    obeyed_limits,
    ramps,
    sliding_stretches,
)

LONGEST_SEGMENT = 10_000
MAX_STEPS = 500_000


@dataclass(frozen=True, eq=False)
class Segment:
    """L steps of one motion.

    Attributes:
        motion: The index of that motion.
        reference: What it tracked, or None if its goal is to be learned.
        time: (L + 1,) seconds on the reference's clock.
        measured: (L + 1, 3n) rows of [q, v, u], NaN where nothing was measured.
        completed: The same, with the gaps filled from the other columns.
        noise: (3n,) a rough guess at each column's noise.
        ramp: (L, n), how much the torque rose within each step of a thinned motion.
        saturated: (L, n), the torques that plainly stand at a limit.
        limits: (2, n), lower and upper torque limits that may be active elsewhere.
        thinning: How many recorded rows make a step.
        disturbed: Whether a controller that plans on the task's own model made it, on an arm with
            stiction. What that model lacks then came as a surprise, and is no part of the optimum.
    """

    label: str
    motion: int
    reference: Reference | None
    step: float
    time: Array
    measured: Array
    completed: Array
    noise: Array
    ramp: Array
    saturated: Mask
    limits: Array
    thinning: int = 1
    disturbed: bool = False

    @property
    def length(self) -> int:
        """L, the number of steps."""
        return len(self.time) - 1

    @property
    def last_position(self) -> Array:
        """Where it ends: the first guess at an unknown goal."""
        return self.completed[-1, : self.ramp.shape[1]]

    @property
    def at_limit(self) -> Mask:
        """(L, n), the torques that are at a limit, or within their noise of one."""
        n = self.ramp.shape[1]
        torque, margin = self.completed[:-1, 2 * n :], 3 * self.noise[2 * n :]
        low, high = self.limits
        return self.saturated | (torque <= low + margin) | (torque >= high - margin)

    def horizon(self, task: Task, goal: Array) -> Horizon:
        """Its steps along its reference, or towards `goal` if it has none."""
        return Horizon(task, self.reference or Goal(goal), self.time[:-1], self.step, self.ramp)

    def piece(self, start: int, stop: int) -> "Segment":
        """The steps from `start` up to `stop`."""
        rows, steps = slice(start, stop + 1), slice(start, stop)
        measured = self.measured[rows].copy()
        measured[-1, -self.ramp.shape[1] :] = np.nan
        return replace(
            self,
            label=f"{self.label}, {self.time[start]:.6g} to {self.time[stop]:.6g} s",
            time=self.time[rows],
            measured=measured,
            completed=self.completed[rows],
            ramp=self.ramp[steps],
            saturated=self.saturated[steps],
        )

    def split(self, count: int) -> list["Segment"]:
        """`count` pieces of about equal length."""
        ends = np.arange(count + 1) * self.length // count
        return [self] if count == 1 else list(map(self.piece, ends[:-1], ends[1:]))


def make_segments(
    task: Task, motions: Sequence[Motion], thinning: Thinning | None = None
) -> list[Segment]:
    """One segment for each motion of at least one step, or several past `LONGEST_SEGMENT`.

    On an arm with stiction, each of its `sliding_stretches` is one.

    Args:
        thinning: Which rows to use of each motion; by default as suits its rate and noise.
    """
    several = task.goal_per_motion and task.references
    if several and len(task.references) != len(motions) and not all(m.reference for m in motions):
        raise InputError(
            f"reference: `goals` lists {len(task.references)} goals for {len(motions)} motions; "
            "give one goal for each motion, in their order, or write `goals: unknown`"
        )
    usable = {index: motion for index, motion in enumerate(motions) if len(motion.time) > 1}
    parts = []
    for index, motion in usable.items():
        label, sliding = motion.label or f"motion {index + 1}", sliding_stretches(task, motion)
        for part in sliding:
            timed = replace(part, label=f"{label}, {part.time[0]:.6g} to {part.time[-1]:.6g} s")
            parts.append((index, timed, thinning or choose_thinning(task, part, sliding=True)))
        if not sliding:
            parts.append(
                (index, replace(motion, label=label), thinning or choose_thinning(task, motion))
            )
    total = sum(len(motion.time) // chosen.factor for _, motion, chosen in parts)
    if total > MAX_STEPS:
        raise InputError(
            f"the motions have {total:,} steps after thinning, over the limit of {MAX_STEPS:,}; "
            "give fewer recordings, or time ranges"
        )
    segments, levels = [], find_levels(task, list(usable.values()))
    for index, motion, chosen in parts:
        whole = _make_segment(task, motion, index, chosen, levels)
        segments += whole.split(math.ceil(whole.length / LONGEST_SEGMENT))
    return segments


def _make_segment(
    task: Task, motion: Motion, index: int, thinning: Thinning, levels: Array
) -> Segment:
    n, factor, start = task.arm.dof, thinning.factor, thinning.start
    length = (len(motion.time) - start - 1) // factor
    absent = np.full(motion.position.shape, np.nan)
    channels = (motion.position, motion.velocity, motion.effort)
    fine = np.hstack([absent if c is None else c for c in channels])[start:][: length * factor + 1]
    fine[-1, 2 * n :] = np.nan
    sensed = np.isfinite(fine[:-1, 2 * n :]).all(axis=0)

    blocks = fine[:-1, 2 * n :].reshape(length, factor, n)
    measured = fine[::factor].copy()
    measured[:-1, 2 * n :] = blocks.mean(axis=1)
    completed = complete(task, measured, motion.step * factor)

    saturated, limits = measured_saturation(fine[:-1, 2 * n :], levels)
    limits = np.where(sensed, limits, obeyed_limits(task.arm, completed[:-1, 2 * n :]))
    given = task.references[index if task.goal_per_motion else 0 :][:1]
    return Segment(
        label=motion.label,
        motion=index,
        reference=motion.reference or next(iter(given), None),
        step=motion.step * factor,
        time=motion.time[0] + motion.step * (start + factor * np.arange(length + 1)),
        measured=measured,
        completed=completed,
        noise=noise_level(np.where(np.isnan(measured), completed, measured)),
        ramp=ramps(blocks, completed[:-1, 2 * n :]),
        saturated=saturated.reshape(blocks.shape).sum(axis=1) > 0,
        limits=limits,
        thinning=factor,
        disturbed=bool(
            has_stiction(task)
            and task.uncertainty
            and task.uncertainty.measured
            and motion.reference
            and np.isfinite(measured[:-1]).all()
        ),
    )


_NAN, _INFINITY = 1e300, 2e300  # stand-ins, since a message must be finite
_ARRAYS = ("time", "measured", "completed", "noise", "ramp", "limits")


def pack_segments(segments: Sequence[Segment]) -> Array:
    """Each segment's length, and then its fields. Its reference is sampled at every half step."""
    parts = [np.empty(0)]
    for segment in segments:
        packed = np.zeros(1, _layout(segment.length, segment.ramp.shape[1]))
        for name in (*_ARRAYS, "length", "motion", "step", "saturated", "thinning", "disturbed"):
            packed[name] = getattr(segment, name)
        if segment.reference:
            packed["has_reference"] = True
            packed["reference"] = segment.reference.at(_half_steps(segment.time))
        parts.append(packed.view(float))
    return np.nan_to_num(np.concatenate(parts), nan=_NAN, posinf=_INFINITY, neginf=-_INFINITY)


def unpack_segments(values: Array, joints: int) -> list[Segment] | None:
    """The segments, or None if the sizes do not add up."""
    special = [values == _NAN, values == _INFINITY, values == -_INFINITY]
    rest, segments = np.select(special, [np.nan, np.inf, -np.inf], values), []
    while len(rest):
        if not 1 <= rest[0] <= len(rest):
            return None
        layout = _layout(int(rest[0]), joints)
        if (size := layout.itemsize // 8) > len(rest):
            return None
        packed, rest = rest[:size].view(layout)[0], rest[size:]
        reference = LoggedReference(_half_steps(packed["time"]), *packed["reference"])
        segments.append(
            Segment(
                label="",
                motion=int(packed["motion"]),
                reference=reference if packed["has_reference"] else None,
                step=float(packed["step"]),
                saturated=packed["saturated"] != 0,
                thinning=max(int(packed["thinning"]), 1),
                disturbed=bool(packed["disturbed"]),
                **{name: packed[name] for name in _ARRAYS},
            )
        )
    return segments


def _layout(length: int, joints: int) -> np.dtype[Any]:
    shapes = {
        "length": (),
        "motion": (),
        "step": (),
        "has_reference": (),
        "thinning": (),
        "disturbed": (),
        "reference": (3, 2 * length + 1, joints),
        "time": (length + 1,),
        "measured": (length + 1, 3 * joints),
        "completed": (length + 1, 3 * joints),
        "noise": (3 * joints,),
        "ramp": (length, joints),
        "saturated": (length, joints),
        "limits": (2, joints),
    }
    return np.dtype([(name, float, shape) for name, shape in shapes.items()])


def _half_steps(time: Array) -> Array:
    return np.linspace(time[0], time[-1], 2 * len(time) - 1)
