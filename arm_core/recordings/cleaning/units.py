"""Noticing degrees, and velocities or times in other units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.references import Reference
from arm_core.recordings.cleaning.channels import drop_channel, rate_over_velocity
from arm_core.recordings.cleaning.torques import compare
from arm_core.recordings.joint_log import DEGREE, JointLog
from arm_core.recordings.notes import Notes

# Arms rarely wind a joint further than this, and in degrees they nearly always pass it.
TWO_TURNS = 4 * math.pi
# Each test gives its reason for degrees, or this, or None if it cannot tell.
_RADIANS = "radians"


def in_radians(
    log: JointLog,
    arm: Arm,
    reference: Reference | None,
    sample: Callable[[JointLog], list[JointLog]],
    notes: Notes,
) -> JointLog:
    """Convert degrees where the evidence is plain, and refuse where it is not.

    Velocities are converted along with positions; `checked_velocity` then has the last word.

    Args:
        sample: Gives evenly spaced, unwrapped parts of a log to judge by.
    """
    if log.unit_stated or arm.prismatic.all():
        return log
    scale = np.where(arm.prismatic, 1.0, DEGREE)
    some = log.rows(slice(None, None, len(log) // 20_000 + 1))
    size = np.where(arm.prismatic, 0.0, np.abs(some.position).max(axis=0))
    evidence = _by_limits(some.position, scale, arm) or _by_reference(some, scale, reference)
    if evidence is None:
        evidence = _by_dynamics(log, scale, arm, sample)
    if evidence is None and size.max() > TWO_TURNS:
        raise InputError(
            f"joint '{arm.joints[size.argmax()]}' reaches {size.max():.4g}, which looks like "
            "degrees, but nothing settles it; convert the angles to radians, or in a CSV "
            "file name their unit, as in `shoulder/position [deg]` or `[rad]`"
        )
    if not evidence or evidence == _RADIANS:
        return log
    notes.add(f"the angles are in degrees ({evidence}), and were converted to radians")
    return _scaled(log, scale)


def checked_velocity(
    logs: Sequence[JointLog], sample: Sequence[JointLog], joints: Sequence[str], notes: Notes
) -> list[JointLog]:
    """The logs with velocity in the positions' unit, or without it if it contradicts them."""
    if not sample or sample[0].velocity is None:
        return list(logs)
    ratio = rate_over_velocity(sample)
    wrong = ~np.isnan(ratio) & ~_about(ratio, 1.0, spread=2.0)
    if not wrong.any():
        return list(logs)
    if any(_about(ratio[~np.isnan(ratio)], unit).all() for unit in (1e-3, 1e-6, 1e-9)):
        raise InputError(
            f"the velocities are {1 / np.nanmedian(ratio):.3g} times what the positions give, "
            "so the time is not in seconds; convert it, or name its unit, as in `time [ms]`"
        )
    for factor in (DEGREE, 1 / DEGREE):
        if _about(ratio[wrong], factor).all():
            notes.add("velocities and positions were not both in degrees; now both are in radians")
            scale = np.where(wrong | np.isnan(ratio), factor, 1.0)
            return [replace(log, velocity=scale * log.channels()["velocity"]) for log in logs]
    joint = int(np.argmax(wrong))
    fault = "is zero while it moves" if np.isinf(ratio[joint]) else "contradicts its positions"
    notes.add(f"the velocity of joint '{joints[joint]}' {fault}, so velocities are not used")
    return drop_channel(logs, "velocity")


def note_limits(log: JointLog, arm: Arm, notes: Notes) -> None:
    """Say so if the arm stands where its URDF does not let it."""
    excess = _excess(log.position[:: len(log) // 20_000 + 1], arm)
    if excess.max() > 0.1:
        notes.add(
            f"joint '{arm.joints[excess.argmax()]}' passes its limits in the URDF; "
            "check that the URDF, the joint's zero and the unit are the recording's"
        )


def _by_limits(position: Array, scale: Array, arm: Arm) -> str | None:
    excess = np.where(arm.prismatic, 0.0, _excess(position, arm))
    limited = np.isfinite(arm.upper_limit) & ~arm.prismatic
    if excess.max() > 2 * math.pi and (_excess(position * scale, arm) < 0.1).all():
        return f"in radians, joint '{arm.joints[excess.argmax()]}' would be far past its limits"
    if excess.max() < 0.1 and np.abs(position).max() > TWO_TURNS:
        return _RADIANS if np.ptp(position[:, limited], axis=0).any() else None
    return None


def _by_reference(log: JointLog, scale: Array, reference: Reference | None) -> str | None:
    """Degrees or radians, if only in one of them the arm comes near a reference well off zero."""
    if reference is None:
        return None
    tracked = reference.at(log.time)[0]
    size = float(np.sqrt(np.mean(np.sum(tracked**2, axis=1))))
    plain, converted = (
        np.quantile(np.linalg.norm(log.position * factor - tracked, axis=1), 0.1)
        for factor in (1.0, scale)
    )
    if size > 0.05 and converted < 0.6 * size and plain > max(10 * size, 2 * math.pi):
        return "only then does the arm come near its reference"
    return _RADIANS if size > 1 and plain < 0.2 * size < converted else None


def _by_dynamics(
    log: JointLog, scale: Array, arm: Arm, sample: Callable[[JointLog], list[JointLog]]
) -> str | None:
    """Degrees or radians, if only in one of them the velocities or the torques fit."""
    if log.velocity is None and log.effort is None:
        return None

    def miss(logs: list[JointLog]) -> float:
        comparison = compare(logs, arm)
        return comparison.miss(comparison.needed, noise=0) if comparison else math.inf

    log = log.rows(slice(0, 60_000))
    if (plain := miss(sample(log))) < 0.25:
        return _RADIANS
    converted = sample(_scaled(log, scale))
    if converted and converted[0].velocity is not None:
        ratio = rate_over_velocity(converted)[~arm.prismatic]
        ratio = ratio[~np.isnan(ratio)]
        if ratio.size and _about(ratio, 1 / DEGREE).all():
            return "the velocities are in rad/s"
    return "only then do the torques fit" if plain > 0.5 and miss(converted) < 0.15 else None


def _scaled(log: JointLog, scale: Array) -> JointLog:
    velocity = None if log.velocity is None else log.velocity * scale
    return replace(log, position=log.position * scale, velocity=velocity)


def _excess(position: Array, arm: Arm) -> Array:
    """How far each joint gets past its limits."""
    return np.maximum(
        arm.lower_limit - position.min(axis=0), position.max(axis=0) - arm.upper_limit
    )


def _about(ratio: Array, value: float, spread: float = 1.4) -> Mask:
    return (value / spread < ratio) & (ratio < value * spread)
