"""Intervals relative to the first weight, and the judgement on them."""

from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array, Mask
from ioc_agents.estimator.result import IDENTIFIED, POOR_FIT, UNIDENTIFIABLE, Estimate
from ioc_agents.estimator.stack import Stack
from ioc_agents.estimator.summary import WORST_MISFIT

_FINEST = 1e-9  # of a weight: rounding and finite differences leave about this much
_SLIGHT_MISFIT = 0.01
EXACT = 1e-6  # the relative error that still counts as none
_WIDEST_ALLOWANCE = 0.4  # of a weight; past it, the allowance itself is not to be trusted
_NEGLIGIBLE_SHARE = 0.1
_SHARE = "give the torque one weight for all joints, with `shared: true`"
_CHECK = "check the URDF, the integrator, the reference and the features"


@dataclass(frozen=True, eq=False)
class Spread:
    """Weights over the first, and how well the data fixes them.

    Attributes:
        open_by_noise: The weights that the data leaves open even if the model is right.
        open_by_misfit: Those that it leaves open once the misfit is allowed for.
        apart: Those that no data can compare with the first.
        widths: The half-widths of the point itself.
    """

    weights: Array
    intervals: Array
    open_by_noise: Mask
    open_by_misfit: Mask
    apart: Mask
    widths: Array


def spread_of(stack: Stack, point: Array) -> Spread:
    """Carry the point's uncertainty over to the ratios that users see."""
    count, size = stack.count, len(point)
    first = max(point[0], 1e-12 * stack.neutral[0])
    weights = np.concatenate([[1.0], point[1:count] / first])
    ratios = np.eye(size, count)
    ratios[0] -= weights
    by_noise, widths = stack.half_widths(point, np.hstack([np.eye(size), ratios / first]))

    by_misfit = np.hypot(by_noise, np.sqrt(widths**2 - by_noise**2) / _WIDEST_ALLOWANCE)

    def left_open(half: Array) -> Mask:
        """A weight is open if it may be zero or twice itself, unless either way it costs little."""
        known = (half[:count] < 0.5 * point[:count]) * point[:count] * stack.energy
        little = _NEGLIGIBLE_SHARE * np.clip(3 * known[1:].sum(), 1e-4, 1)
        enough = np.maximum(point[:count], little * stack.typical)
        anchored = half[0] <= 0.5 * first
        loose = ~(np.maximum(half[:count], anchored * first * half[size:]) <= enough)
        loose[0] = not anchored
        return np.concatenate([loose, half[count:size] > 1])

    # Fieller's interval for a ratio, which leans away from zero as the first weight loosens.
    looseness = (widths[0] / first) ** 2
    intervals = np.tile([0.0, np.inf], (count, 1))
    if not left_open(by_noise)[0] and looseness < 1:
        own = (widths[:count] / first) ** 2
        lean = (widths[size:] ** 2 - own + weights**2 * looseness) / (2 * weights + 1e-100)
        lean = np.clip(lean, -widths[size:] * looseness**0.5, widths[size:] * looseness**0.5)
        reach = np.sqrt(lean**2 + (1 - looseness) * widths[size:] ** 2)
        ends = weights[:, None] + (lean[:, None] + reach[:, None] * [-1, 1]) / (1 - looseness)
        intervals = np.maximum(ends + _FINEST * weights[:, None] * [-1, 1], 0)
    apart = stack.groups != stack.groups[0]
    intervals[left_open(by_noise)[:count] | apart] = 0.0, np.inf
    intervals[0] = 1.0
    return Spread(
        weights, intervals, left_open(by_noise), left_open(by_misfit), apart, widths[:size]
    )


def judge(names: list[str], spread: Spread, misfit: float, discounted: float) -> tuple[str, str]:
    """The status and its reason.

    Args:
        names: One for each entry of the point.
        misfit: That of the typical segment, or zero if noise may explain it.
        discounted: The share of the moving segments that were left out.
    """
    if misfit > WORST_MISFIT:
        return POOR_FIT, (
            f"The nearest optimal motions miss the recorded ones by {misfit:.0%} of their size, "
            f"so no weights of these features explain them; {_CHECK}."
        )
    if discounted >= 0.5:
        return POOR_FIT, (
            f"{discounted:.0%} of the segments fit no cost that the others fit; "
            "learn from the motions of one demonstrator and one task at a time."
        )
    if spread.apart.any():
        return UNIDENTIFIABLE, (
            f"No motion can weigh {_listed(names[: len(spread.apart)], spread.apart)} against "
            f"{names[0]}, because their joints do not affect each other; {_SHARE}."
        )
    if spread.open_by_noise.any() and misfit < _SLIGHT_MISFIT:
        return UNIDENTIFIABLE, unidentifiable_reason(names, spread.open_by_noise)
    if 0 < misfit < EXACT and spread.open_by_misfit.any():
        return UNIDENTIFIABLE, unidentifiable_reason(names, spread.open_by_misfit)
    if misfit > 0 and spread.open_by_misfit.any():
        return POOR_FIT, (
            f"The motions miss their optimum by {100 * misfit:.2g}% of their size, which is "
            f"enough to leave {_listed(names, spread.open_by_misfit)} open; {_CHECK}. "
            f"If those joints hardly affect the others, {_SHARE}."
        )
    return IDENTIFIED, ""


def unidentifiable_reason(names: list[str], left_open: Mask) -> str:
    """Name the weights that the data leaves open, and the cure."""
    cure = "record more varied motions, or remove or share features that act alike"
    if left_open[1:].any():
        return f"The motions leave {_listed(names, left_open)} open; {cure}."
    return (
        f"The first weight, {names[0]}, cannot be told from zero, and the others are given "
        "relative to it; put a feature that certainly counts first in the cost."
    )


def _listed(names: list[str], chosen: Mask) -> str:
    return ", ".join(name for name, wanted in zip(names, chosen, strict=True) if wanted)


def judge_equations(
    names: list[str], weights: Array, undetermined: Mask, exact: bool, converged: bool
) -> Estimate:
    """The verdict on a solution of R·w = 0, which is all that the paper's protocols find.

    Args:
        weights: (r,), with the first at 1. They may be negative.
        undetermined: (r,), the weights that the equations leave free.
        exact: Whether all equations hold.
    """
    status, reason = IDENTIFIED, ""
    if not converged:
        status = UNIDENTIFIABLE
        reason = "The agents have not converged, so nothing is known of the cost yet. Use gossip."
    elif not exact or (not undetermined.any() and weights.min() < -EXACT * weights.max()):
        status = POOR_FIT
        reason = "This protocol needs data that is exactly optimal, and this is not. Use gossip."
    elif undetermined.any():
        status, reason = UNIDENTIFIABLE, unidentifiable_reason(names, undetermined)
    weights = np.maximum(weights, 0)
    margin = EXACT * weights.max() if status == IDENTIFIED else np.inf
    intervals = np.maximum(weights[:, None] + [-margin, margin], 0)
    intervals[0] = 1.0
    return Estimate(names, weights, intervals, status, reason)
