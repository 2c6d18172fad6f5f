"""Cutting stretches into motions that one cost explains: by time ranges, rests, limits and jumps.

Any piece of an optimal motion is optimal, so cutting invents nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core import inputs
from arm_core.arrays import Array, Mask
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.noise import jumps, sure_noise
from arm_core.recordings.source import Notes, runs, slices

Range = tuple[float, float]

SHORTEST_REST = 0.5
# At either end of a motion, positions that do not change at all are a rest sooner.
SHORTEST_FREEZE = 0.2
# The most that a joint at rest drifts in `SHORTEST_REST`, noise aside, in rad or m.
LARGEST_DRIFT = 2e-3
# A single move keeps the tail in which it settles, up to this many seconds.
LONGEST_TAIL = 60.0
LONGEST_CREEP = 10.0
# A brisk move covers this many times the drift of a rest.
BRISK = 10
BLOCK_TIME = 0.05
# Steps below this, in rad or m, are rounding.
CONVERGED = 1e-12
# As shares of a limit: how near to it a speed is at it, and the most noise that lets this be seen.
# A plan stays 1% under its limits.
NEAR, MOST_NOISE = 0.02, 0.01
# How near to a position limit a joint is at it, in rad or m. A plan stays 0.005 away.
TOUCHING = 0.006


def parse_range(text: str) -> Range:
    """Read `START:END` in seconds; either may be left out."""
    with inputs.within(f"range '{text}'"):
        start, colon, end = (part.strip() for part in text.partition(":"))
        if not colon:
            raise InputError("write it as START:END in seconds, like 2:5.5")
        span = inputs.number(start) if start else -math.inf, inputs.number(end) if end else math.inf
        if span[0] >= span[1]:
            raise InputError("it must end after it starts")
    return span


def clip(motion: Motion, rows: slice) -> Motion:
    """Some of a motion's rows."""
    return replace(
        motion,
        time=motion.time[rows],
        position=motion.position[rows],
        velocity=None if motion.velocity is None else motion.velocity[rows],
        effort=None if motion.effort is None else motion.effort[rows],
    )


def select(motions: Sequence[Motion], ranges: Sequence[Range]) -> list[Motion]:
    """For each range in turn, the parts of `motions` that lie in it, both ends included."""
    parts: list[Motion] = []
    for start, end in ranges:
        count = len(parts)
        for motion in motions:
            slack = 1e-3 * motion.step
            first, last = motion.time.searchsorted([start - slack, end + slack])
            if last - first > 1:
                parts.append(clip(motion, slice(first, last)))
        if len(parts) == count:
            raise InputError(
                f"nothing lies in the range {start:g}:{end:g}; its motions run from "
                f"{motions[0].time[0]:g} to {motions[-1].time[-1]:g} s, as `inspect` lists them"
            )
    return parts


def cut_at_torque_jumps(motions: Sequence[Motion], notes: Notes) -> list[Motion]:
    """An optimal torque is continuous, so a lone jump marks a new reference, start or stop."""
    pieces = []
    for motion in motions:
        starts = np.empty(0, dtype=np.intp)
        if motion.effort is not None and len(motion.time) > 8:
            torque = motion.effort[:-1]
            reach = int(np.clip(0.25 / motion.step, 3, 250))
            span = np.ptp(torque[:: len(torque) // 20_000 + 1], axis=0)
            starts = 1 + jumps(torque, 0.02 * span + 10 * sure_noise(torque) + 1e-9, reach)
            starts = starts[(starts > 1) & (starts < len(torque) - 1)]
        notes.add("cut where the torque jumps, as at a jump of the reference: {count}", len(starts))
        pieces += [clip(motion, rows) for rows in slices(len(motion.time), starts)]
    return [piece for piece in pieces if len(piece.time) > 1]


def cut_at_rests(motions: Sequence[Motion], notes: Notes) -> list[Motion]:
    """The moves between rests. If nothing moves, the motions stay as they are."""
    blocks = [_Blocks(motion) for motion in motions]
    fastest = max(block.drift.max(initial=0) for block in blocks)
    noise = 8 * max(blocks, key=lambda block: len(block.means)).noise
    tolerance = np.maximum(noise, min(LARGEST_DRIFT, 0.005 * fastest) + 1e-12)
    if not any((block.drift > BRISK * tolerance).any() for block in blocks):
        return list(motions)
    moves: list[Motion] = []
    for block in blocks:
        spans = block.moves(tolerance)
        single = len(spans) == 1 or (spans and block.only_creeps(spans[0].stop, tolerance))
        # A recording that ran before its move began runs on past the move's end too.
        if single and spans[0].start == 0 and block.settles(spans[0].stop, tolerance):
            spans = [slice(0, max(spans[0].stop, block.end_of_tail()))]
        if spans != [slice(0, len(block.means))]:
            notes.add("rests were left out")
        moves += map(block.part, spans)
    return [move for move in moves if len(move.time) > 1]


class _Blocks:
    """A motion's positions, averaged over short blocks to quieten noise.

    Attributes:
        drift: How far each joint ranges in the `SHORTEST_REST` that starts at each block.
        thaw: The block up to which positions do not change at all.
        freeze: The block from which positions change no more, or else the number of blocks.
    """

    def __init__(self, motion: Motion) -> None:
        self.motion = motion
        self.size = int(np.clip(BLOCK_TIME / motion.step + 1e-6, 1, len(motion.time)))
        self.means = _block_means(motion.position, self.size)
        self.noise = sure_noise(motion.position) / np.sqrt(self.size)
        self.duration = self.size * motion.step
        self.width = max(round(SHORTEST_REST / self.duration), 3) + 1
        self.drift: Array = np.empty((0, self.means.shape[1]))
        if len(self.means) >= self.width:
            self.drift = np.ptp(sliding_window_view(self.means, self.width, axis=0), axis=2)
        fewest = max(SHORTEST_FREEZE / self.duration - 1e-6, 2)
        unchanged = runs(~np.diff(self.means, axis=0).any(axis=1))
        frozen = [run for run in unchanged if run.stop - run.start >= fewest]
        count = len(self.means)
        self.thaw = next((run.stop + 1 for run in frozen if run.start == 0), 0)
        self.freeze = next((run.start for run in frozen if run.stop == count - 1), count)

    def moves(self, tolerance: Array) -> list[slice]:
        """The blocks of each move."""
        resting = np.zeros(len(self.means), dtype=bool)
        for still in runs((self.drift <= tolerance).all(axis=1)):
            resting[still.start : still.stop + self.width - 1] = True
        resting[: self.thaw] = resting[self.freeze :] = True

        def goes_somewhere(move: slice) -> bool:
            with_ends = self.means[max(move.start - 1, 0) : move.stop + 1]
            return bool((np.ptp(with_ends, axis=0) > 4 * tolerance).any())

        return [move for move in runs(~resting) if not resting.any() or goes_somewhere(move)]

    def settles(self, end: int, tolerance: Array) -> bool:
        """Whether the rest from block `end` on is the move's own tail, rather than a stop."""
        tail = self.means[end + 1 :]
        if not 0 < len(tail) * self.duration <= LONGEST_TAIL or (tail == tail[0]).all():
            return False
        if (np.ptp(tail, axis=0) > 2 * tolerance).any():  # it only turned, at an overshoot
            return True
        last_step = np.abs(self.means[end] - self.means[max(end - 2, 0)]) / 2
        return bool((last_step * self.width < BRISK * tolerance).all())

    def end_of_tail(self) -> int:
        """The block at which a settling arm was frozen, unless it had converged by then."""
        last_step = np.ptp(self.means[max(self.freeze - 2, 0) : self.freeze + 1], axis=0)
        return self.freeze if last_step.max() > CONVERGED else len(self.means)

    def only_creeps(self, start: int, tolerance: Array) -> bool:
        """Whether all from block `start` on is short and slow, as when a plan's horizon ends."""
        short = (len(self.means) - start) * self.duration <= LONGEST_CREEP
        return short and not (self.drift[start:] > BRISK * tolerance).any()

    def part(self, blocks: slice) -> Motion:
        """Those blocks' rows. A cut errs into the move, where the arm is surely under way."""
        first = blocks.start * self.size + self.size // 2 if blocks.start else 0
        last = blocks.stop * self.size - self.size // 2
        return clip(self.motion, slice(first, None if blocks.stop == len(self.means) else last))


def _block_means(values: Array, size: int) -> Array:
    blocks = values[: len(values) // size * size].reshape(-1, size, values.shape[1])
    return np.full(size, 1 / size) @ blocks


def cut_at_limits(motions: Sequence[Motion], arm: Arm, notes: Notes) -> list[Motion]:
    """The pieces in which no joint is at its limit. There the cost alone shapes the motion."""
    pieces = []
    for motion in motions:
        held, stopped = _at_top_speed(motion, arm), _at_a_stop(motion, arm)
        notes.add("samples with a joint at its speed limit left out: {count}", held.sum())
        notes.add("samples with a joint at its position limit left out: {count}", stopped.sum())
        pieces += [clip(motion, rows) for rows in runs(~(held | stopped))]
    return [piece for piece in pieces if len(piece.time) > 1] or list(motions)


def _at_top_speed(motion: Motion, arm: Arm) -> Mask:
    """A joint that passes its limit does not obey it, and so is never held."""
    velocity = motion.velocity
    if velocity is None:
        velocity = np.diff(motion.position, axis=0)
        velocity /= motion.step
    noise = sure_noise(velocity) / arm.velocity_limit
    tolerance = NEAR + 5 * noise
    top = np.maximum(velocity.max(axis=0), -velocity.min(axis=0)) / arm.velocity_limit
    reached = (np.abs(top - 1) <= tolerance) & (noise < MOST_NOISE)
    least = (1 - tolerance[reached]) * arm.velocity_limit[reached]
    held = np.asarray((np.abs(velocity[:, reached]) >= least).any(axis=1))
    # One more row on each side, where the limit may have been met between samples.
    width = 3 + len(motion.time) - len(held)
    return np.convolve(held, np.ones(width))[1:-1] > 0


def _at_a_stop(motion: Motion, arm: Arm) -> Mask:
    """Only in mid-motion: an arm may well start or settle at a limit that does not hinder it."""
    stopped = np.zeros(len(motion.time), dtype=bool)
    for position, low, high in zip(
        motion.position.T, arm.lower_limit, arm.upper_limit, strict=True
    ):
        if abs(min(position.min() - low, high - position.max())) <= TOUCHING:
            for rows in runs(np.minimum(position - low, high - position) <= TOUCHING):
                stopped[rows] |= rows.start > 0 and rows.stop < len(position)
    return stopped
