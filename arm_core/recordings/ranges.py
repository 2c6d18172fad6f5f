"""Time ranges that the user picks from a recording."""

import math
from collections.abc import Sequence
from dataclasses import replace

from arm_core import inputs
from arm_core.errors import InputError
from arm_core.model.motion import Motion

Range = tuple[float, float]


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
