"""What the estimator finds."""

from dataclasses import dataclass, field

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion

IDENTIFIED, UNIDENTIFIABLE, POOR_FIT = "identified", "unidentifiable", "poor_fit"


@dataclass(frozen=True)
class SegmentReport:
    """One segment's part in an estimate.

    Attributes:
        effectiveness: The rank of its constraint; zero if the arm rests.
        misfit: Its distance from its fitted optimum, beyond noise, over the size of its motion.
        discounted: Whether it was left out because it fits far worse than the others.
    """

    effectiveness: int
    misfit: float
    discounted: bool
    label: str = ""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Weights, with the first fixed to 1, and whether to believe them.

    Attributes:
        weights: (r,), finite and never negative, whatever the status.
        intervals: (r, 2), 95%. The upper end is infinite where the data sets none.
        status: `identified`, `unidentifiable` or `poor_fit`.
        reason: In plain words, unless identified.
        goals: Learned goals: (n,) if shared, (motions, n) if one for each motion.
        noise: Each measured channel's typical residual, by `position`, `velocity` and `effort`.
        segments: In the order of the rows or segments given.
        point: Where to summarise next. Once converged it repeats exactly.
        settled: Whether another summary would change nothing.
        fitted: Each segment's fitted optimal motion, where the segments were at hand.
        model_shares: For each weight, (r,), the share of its interval's square that would go if
            the `model` were known exactly; and the same for its `masses`, `rotor_inertia`,
            `friction`, `geometry` and `sensors`, each alone. Empty if the model counts as exact.
        advice: What would narrow the widest interval most, in plain words.
    """

    names: list[str]
    weights: Array
    intervals: Array
    status: str
    reason: str = ""
    goals: Array | None = None
    noise: dict[str, Array] = field(default_factory=dict)
    segments: tuple[SegmentReport, ...] = ()
    point: Array = field(default_factory=lambda: np.empty(0))
    settled: bool = True
    fitted: tuple[Motion, ...] = ()
    model_shares: dict[str, Array] = field(default_factory=dict)
    advice: str = ""
