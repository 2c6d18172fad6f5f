"""How far each segment is from optimal beyond its noise, and which segments to leave out."""

import numpy as np

from arm_core.arrays import Array, Mask
from ioc_agents.estimator.summary import Kind, Summaries

_CHANCE, _CERTAINTY = 1.3, 3.5  # standard deviations
HARMLESS_MISFIT, WORST_MISFIT = 1e-3, 0.05
_OVER_NOISE, _OVER_MISFIT = 3.0, 20.0


def systematic_squares(summaries: Summaries) -> Array:
    """Each segment's χ² that is not white noise, less what chance would often give."""
    alone, together = _evidence(summaries)
    share = 1 - _CHANCE / max(together, _CHANCE)
    return np.maximum(summaries["excess"], 0) * np.where(alone, 1.0, share)


def surely_off(summaries: Summaries) -> bool:
    """Whether noise cannot explain the residuals."""
    alone, together = _evidence(summaries)
    return bool(alone.any() or together > _CERTAINTY)


def _evidence(summaries: Summaries) -> tuple[Mask, float]:
    """The segments that surely misfit; and the others' joint excess, in standard deviations."""
    excess, variance = summaries["excess"], summaries["excess_variance"]
    alone = excess > (_CERTAINTY + np.sqrt(np.log1p(len(excess)))) * np.sqrt(variance)
    return alone, float(excess[~alone].sum() / np.sqrt(variance[~alone].sum() + 1e-300))


def misfits(summaries: Summaries) -> Array:
    """The systematic part of each residual, over the size of the motion; 1 if the fit failed."""
    share = systematic_squares(summaries) / (summaries["squares"] + 1e-300)
    return np.where(summaries["kind"] == Kind.FAILED, 1.0, summaries["residual"] * np.sqrt(share))


def voters(summaries: Summaries) -> Mask:
    """The segments that say what is typical. The dying tail of a motion has no say."""
    excursion = summaries["excursion"]
    return (summaries["kind"] >= Kind.FITTED) & (excursion >= 0.01 * excursion.max(initial=0))


def outliers(summaries: Summaries) -> Mask:
    """The segments that fit far worse than the better half does."""
    failed: Mask = summaries["kind"] == Kind.FAILED
    misfit = misfits(summaries)
    allowed = np.minimum(_OVER_MISFIT * misfit, WORST_MISFIT)
    bounds = np.maximum(_OVER_NOISE * summaries["residual"], allowed)
    bounds = np.sort(bounds[voters(summaries) & ~failed])
    bound = bounds[(len(bounds) - 1) // 2] if len(bounds) else np.inf
    return failed | (misfit > max(bound, HARMLESS_MISFIT))
