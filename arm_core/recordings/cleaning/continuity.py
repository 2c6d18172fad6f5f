"""Splitting a log wherever the arm cannot have come from the row before, and unwrapping angles."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.references import Reference
from arm_core.recordings.cleaning.grid import typical_step
from arm_core.recordings.cleaning.signals import large_steps, steps_at, sure_noise
from arm_core.recordings.joint_log import JointLog, slices
from arm_core.recordings.notes import Notes

TURN = 2 * math.pi
SMALLEST_JUMP = 0.02
ARRIVED = 0.5
# After a longer pause nothing says how often a joint has turned.
LONGEST_PAUSE = 1.0


def without_strays(log: JointLog, rotary: Any, notes: Notes) -> JointLog:
    """Drop single rows that lie far off both their neighbours: glitches, or a second publisher."""
    if len(log) < 5:
        return log
    q = log.position
    # Frequent strays would pass for noise, but they spoil fewer differences of low order.
    noise = np.minimum(np.minimum(sure_noise(q), sure_noise(q, order=2)), SMALLEST_JUMP)
    least = SMALLEST_JUMP + 10 * noise
    rows = large_steps(q, least)
    rows = rows[rows > 0]
    there, back = (_short_way(steps_at(q, rows + shift), rotary) for shift in (-1, 0))
    far = np.minimum(np.abs(there), np.abs(back)) > least + 5 * np.abs(there + back)
    around = np.minimum(*(np.abs(steps_at(q, rows + shift)) for shift in (-2, 1)))
    alone = far & (5 * around < np.abs(back))
    if far.any(axis=1).sum() > 0.3 * len(log):
        raise InputError(
            "the positions leap back and forth from row to row, as when two publishers send the "
            "same joints; stop one of them (often joint_state_publisher) and record again"
        )
    stray = np.zeros(len(log), dtype=bool)
    stray[rows[alone.any(axis=1)]] = True
    notes.add("stray samples left out (glitches, or a second publisher): {count}", stray.sum())
    return log.without(stray)


def unbroken(log: JointLog, rotary: Any, notes: Notes) -> list[JointLog]:
    """Split where time starts again or pauses for long, and where the position jumps."""
    if len(log) < 3:
        return [log]
    step, waits = typical_step(log.time), np.diff(log.time)
    restarts = np.flatnonzero(waits < -3 * step)
    pauses = np.flatnonzero(waits > max(LONGEST_PAUSE, 20 * step))
    notes.add("cut where time goes back: {count}", len(restarts))
    notes.add("cut at gaps in time: {count}", len(pauses))

    least = SMALLEST_JUMP + 10 * sure_noise(log.position)
    rows = np.setdiff1d(large_steps(log.position, least), np.concatenate([restarts, pauses]))
    moves = [np.abs(_short_way(steps_at(log.position, rows + d), rotary)) for d in range(-2, 3)]
    usual = np.sort(moves, axis=0)[-2]
    if log.velocity is not None:
        speed = np.fmax(np.abs(log.velocity[rows]), np.abs(log.velocity[rows + 1]))
        usual = np.fmax(usual, 0.5 * step * speed)
    steps = np.maximum(waits[rows] / (step or np.inf), 1)[:, None]
    leaps = rows[(moves[2] > least + (3 + steps) * usual).any(axis=1)]
    notes.add("cut where the position jumps: {count}", np.sum(waits[leaps] < 1.5 * step))
    notes.add("cut at gaps in time: {count}", np.sum(waits[leaps] >= 1.5 * step))
    starts = np.concatenate([restarts, pauses, leaps]) + 1
    return [log.rows(piece) for piece in slices(len(log), starts)]


def unwrapped(log: JointLog, arm: Arm, reference: Reference | None, notes: Notes) -> JointLog:
    """Undo the wrapping of an unbroken log's angles, onto the turn that fits `reference`."""
    position = log.position
    rows = large_steps(position, np.where(arm.prismatic, np.inf, math.pi))
    wraps = -np.round(steps_at(position, rows) / TURN) * ~arm.prismatic
    for joint in np.flatnonzero(wraps.any(axis=0) | arm.continuous):
        angle, wrapped = log.position[:, joint], wraps[:, joint].any()
        turns = np.concatenate([[0.0], np.cumsum(wraps[:, joint])])
        if reference is not None:
            error = angle[-1] + TURN * turns[-1] - reference.at(log.time[-1])[0][joint]
            shift = -round(error / TURN)
            # Without a wrap in sight an error past π is meant, unless the joint comes to the
            # reference's other turn.
            if wrapped or (abs(error + TURN * shift) < ARRIVED and _within_a_turn(angle)):
                turns += shift
        if turns.any():
            notes.add(f"joint '{arm.joints[joint]}' was wrapped to one turn, and is unwrapped")
            position = position.copy() if position is log.position else position
            position[:, joint] += TURN * np.repeat(turns, np.diff([-1, *rows, len(log) - 1]))
    return replace(log, position=position)


def _within_a_turn(angle: Array) -> bool:
    low, high, slack = angle.min(), angle.max(), 0.01
    return bool(max(-low, high) <= math.pi + slack or (low >= -slack and high <= TURN + slack))


def _short_way(change: Array, rotary: Any) -> Array:
    short: Array = change - TURN * np.round(change / TURN) * rotary
    return short
