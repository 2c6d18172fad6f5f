"""The steps of cleaning, in their order."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.references import Reference
from arm_core.recordings.cleaning import continuity, units
from arm_core.recordings.cleaning.channels import complete
from arm_core.recordings.cleaning.clock import has_own_origin, in_order
from arm_core.recordings.cleaning.effort import checked_effort
from arm_core.recordings.cleaning.publishers import gather
from arm_core.recordings.cleaning.spacing import evenly_spaced
from arm_core.recordings.joint_log import JointLog
from arm_core.recordings.notes import Notes

# Whether channels agree is judged from a few of the liveliest stretches, each of this many rows.
SAMPLE_ROWS = 3000
SAMPLE_STRETCHES = 6


def clean(
    logs: Sequence[JointLog],
    joints: Sequence[str],
    notes: Notes,
    arm: Arm | None = None,
    reference: Reference | None = None,
    use_effort: bool = True,
    as_logged: bool = False,
) -> list[Motion]:
    """The evenly spaced stretches of a topic, between its gaps and jumps.

    Without an arm, only what needs no model is checked.
    """

    def sample(log: JointLog) -> list[JointLog]:
        with suppress(InputError):
            return _liveliest(_stretches(log, arm, None, Notes()))
        return []

    log = in_order(gather(logs, joints, notes), notes)
    log = log if use_effort else replace(log, effort=None)
    if from_start := not has_own_origin(log):
        log = replace(log, time=log.time - log.time[0], received=None)
    if arm is not None:
        log = units.in_radians(log, arm, reference, sample, notes)
    stretches = _stretches(log, arm, reference, notes)
    if not stretches:
        return []
    if from_start and (start := stretches[0].time[0]):
        jitter = start if start < 0 else math.remainder(start, stretches[0].step)
        stretches = [replace(stretch, time=stretch.time - jitter) for stretch in stretches]
    stretches = units.checked_velocity(stretches, _liveliest(stretches), joints, notes)
    if arm is not None:
        units.note_limits(max(stretches, key=len), arm, notes)
    if arm is not None and not as_logged:
        stretches = checked_effort(stretches, _liveliest(stretches), arm, notes)
    return [Motion(s.time, s.position, s.velocity, s.effort) for s in stretches if len(s) > 1]


def _stretches(
    log: JointLog, arm: Arm | None, reference: Reference | None, notes: Notes
) -> list[JointLog]:
    rotary = True if arm is None else ~arm.prismatic
    log = continuity.without_strays(log, rotary, notes)
    pieces = [piece for piece in continuity.unbroken(log, rotary, notes) if len(piece) > 1]
    if arm is not None:
        pieces = [continuity.unwrapped(piece, arm, reference, notes) for piece in pieces]
    pieces = complete(pieces, notes) if pieces else []
    return [even for piece in pieces for even in evenly_spaced(piece, notes)]


def _liveliest(logs: Sequence[JointLog]) -> list[JointLog]:
    parts = [
        log.rows(slice(first, first + SAMPLE_ROWS))
        for log in logs
        for first in range(0, len(log) - 1, SAMPLE_ROWS)
    ]

    def liveliness(part: JointLog) -> float:
        return float(np.ptp(part.position[:: len(part) // 30 + 1], axis=0).sum())

    return sorted(parts, key=liveliness, reverse=True)[:SAMPLE_STRETCHES]
