"""The row of numbers that stands for a segment, and what it says of that segment's misfit.

It holds no trajectory.
"""

from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array, Mask
from arm_core.model.task import Task
from ioc_agents.estimator.model import model_of

# Structured arrays with the fields of `layout`.
Summaries = NDArray[Any]


class Kind(IntEnum):
    """What a summary's factor is."""

    RESTING = 0  # none: the arm does not move against its reference
    CONSTRAINT = 1  # the point-free constraint R
    FITTED = 2  # the likelihood, linearised at a point
    FAILED = 3  # none: no optimal motion near the data was found at that point


def cost_size(task: Task) -> int:
    """How many weights there are, and entries of a shared goal that is to be learned."""
    shared_goal = not task.references and not task.goal_per_motion
    return len(task.cost.names) + shared_goal * task.arm.dof


def point_size(task: Task) -> int:
    """A point holds the weights at any scale, any shared goal, and then the model's unknowns."""
    model = model_of(task)
    return cost_size(task) + (model.size if model else 0)


@lru_cache(maxsize=16)
def layout(task: Task) -> np.dtype[Any]:
    """The fields of a summary."""
    n, size = task.arm.dof, point_size(task)
    shapes = {
        "kind": (),
        "motion": (),
        "effectiveness": (),
        "sensed": (),  # whether all torques were measured
        "excursion": (),  # RMS of the position error about its mean
        "energy": (len(task.cost.names),),  # each feature, summed over the measured segment
        "goal": (n,),
        "goal_precision": (n,),
        "point": (size,),
        "earlier": (size,),  # the point of the summary before
        "passes": (),  # how many points the segment has been summarised at
        # The upper triangle of T, for which χ² = ‖T·[change in the point, 1]‖².
        "factor": ((size + 1) * (size + 2) // 2,),
        "noise": (3 * n,),  # zero for a channel that was not measured
        "doubt": (),  # the variance of the logarithm of its slow part's level, if it is not white
        "freedom": (),  # the residuals' degrees of freedom
        "squares": (),  # their χ²
        "excess": (),  # the part of it that varies more slowly than white noise would
        "excess_variance": (),  # how much that part varies under white noise alone
        "residual": (),  # the residual's RMS over the motion's
    }
    return np.dtype([(name, float, shape) for name, shape in shapes.items()])


def row_width(task: Task) -> int:
    """How many floats a summary has."""
    return layout(task).itemsize // 8


def read_rows(task: Task, rows: Array) -> Summaries:
    """Name the columns of (segments, width) floats."""
    return np.array(rows, dtype=float).ravel().view(layout(task))


def pack_factor(triangle: Array) -> Array:
    """The upper triangle with a positive diagonal, which makes it unique."""
    signs = np.where(np.diag(triangle) < 0, -1.0, 1.0)
    return (signs[:, None] * triangle)[~np.tri(len(triangle), k=-1, dtype=bool)]


def unpack_factors(summaries: Summaries) -> Array:
    """(segments, size + 1, size + 1)."""
    size = summaries["point"].shape[1] + 1
    factors = np.zeros((len(summaries), size, size))
    factors[:, ~np.tri(size, k=-1, dtype=bool)] = summaries["factor"]
    return factors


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
