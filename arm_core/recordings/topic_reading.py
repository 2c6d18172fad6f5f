"""From one topic of an open recording to motions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.references import Reference
from arm_core.recordings import tracking
from arm_core.recordings.bags.reader import Bag
from arm_core.recordings.cleaning.limits import cut_at_limits
from arm_core.recordings.cleaning.pipeline import clean
from arm_core.recordings.cleaning.rests import cut_at_rests, cut_at_torque_jumps
from arm_core.recordings.notes import Notes
from arm_core.recordings.ranges import Range, select
from arm_core.recordings.source import TRACKING, Source

# Shorter scraps that cutting leaves behind say nothing about a cost.
FEWEST_ROWS = 4


@dataclass(eq=False)
class TopicReading:
    """Reads on first use. Without an arm, only what needs no model is checked.

    Attributes:
        reference: What the arm is meant to track; it decides a wrapped joint's turn.
        use_effort: False leaves out the effort of joint states. Our controller's torque stays.
    """

    source: Source
    topic: str
    joints: Sequence[str]
    notes: Notes
    arm: Arm | None = None
    reference: Reference | None = None
    use_effort: bool = True

    @cached_property
    def ticks(self) -> tracking.Ticks | None:
        """The messages, if this is our controller's topic."""
        if isinstance(self.source, Bag) and self.source.topics[self.topic].type == TRACKING:
            return self.source.ticks(self.topic, self.joints)
        return None

    @cached_property
    def stretches(self) -> list[Motion]:
        """Everything between gaps and jumps, evenly spaced, rests included."""
        if self.ticks is not None:
            return _some(tracking.stretches(self.ticks, self.notes))
        logs = self.source.joint_logs(self.topic, self.joints)
        checks = self.arm, self.reference, self.use_effort
        return _some(clean(logs, self.joints, self.notes, *checks))

    def motions(self, ranges: Sequence[Range] | None = None) -> list[Motion]:
        """The numbered demonstrations, or else the moves between rests; or what is in `ranges`."""
        if self.ticks is not None and self.ticks.demonstration.any():
            numbered = _some(tracking.demonstrations(self.ticks, self.notes))
            return select(numbered, ranges) if ranges else numbered
        if ranges:
            moves = select(self.stretches, ranges)
        else:
            moves = cut_at_rests(self.stretches, self.notes) or self.stretches
        if self.ticks is None:
            if self.arm is not None:
                moves = cut_at_limits(moves, self.arm, self.notes)
            moves = cut_at_torque_jumps(moves, self.notes)
        return [move for move in moves if len(move.time) >= FEWEST_ROWS] or moves


def _some(motions: list[Motion]) -> list[Motion]:
    if not motions:
        raise InputError(
            "it has no two samples in a row; record a longer motion, with a time for each sample"
        )
    return motions
