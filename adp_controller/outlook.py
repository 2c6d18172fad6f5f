"""The reference over the next few ticks. Working them out together is far cheaper than singly."""

import numpy as np

from adp_controller.law import Target, targets
from arm_core.model.arm import Arm
from arm_core.model.references import Reference, Samples

TICKS = 32


class Outlook:
    """`TICKS` evenly spaced ticks from `start` on.

    Attributes:
        centres: The time in the middle of each tick.
        targets: The reference there.
    """

    def __init__(self, arm: Arm, reference: Reference, start: float, period: float) -> None:
        self._start, self._period = start, period
        times = start + period * np.arange(TICKS)
        self.centres = times + period / 2
        self.targets = list(map(Target, *targets(arm, reference, self.centres)))
        self._samples = list(zip(*reference.at(times), strict=True))

    def nearest(self, time: float) -> int | None:
        """The index of the tick that starts nearest to `time`, if it is among these."""
        index = round((time - self._start) / self._period)
        return index if 0 <= index < TICKS else None

    def at(self, index: int, time: float) -> Samples:
        """q_d, v_d and a_d at a time near that tick's start."""
        late = time - self._start - index * self._period
        if abs(late) < 1e-9:
            return self._samples[index]
        q, v, a = self._samples[index]
        return q + late * v, v + late * a, a
