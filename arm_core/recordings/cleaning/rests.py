"""Cutting a recording into motions at rests, and where the torque jumps."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.recordings.cleaning.signals import block_means, column_span, jumps, sure_noise
from arm_core.recordings.joint_log import runs, slices
from arm_core.recordings.notes import Notes
from arm_core.recordings.ranges import clip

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


def cut_at_torque_jumps(motions: Sequence[Motion], notes: Notes) -> list[Motion]:
    """An optimal torque is continuous, so a lone jump marks a new reference, start or stop."""
    pieces = []
    for motion in motions:
        starts = np.empty(0, dtype=np.intp)
        if motion.effort is not None and len(motion.time) > 8:
            torque = motion.effort[:-1]
            reach = int(np.clip(0.25 / motion.step, 3, 250))
            starts = jumps(torque, 0.02 * column_span(torque) + 1e-9, reach)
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
        self.means = block_means(motion.position, self.size)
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
