"""What summaries are still worth once the point has moved from where they were made."""

import numpy as np

from arm_core.arrays import Array
from arm_core.model.task import Task
from ioc_agents.estimator import Estimate
from ioc_agents.estimator.result import POOR_FIT
from ioc_agents.estimator.summary import Kind, read_rows


def is_stale(task: Task, rows: Array, point: Array) -> bool:
    """Whether summarising at `point` would give other rows."""
    summaries = read_rows(task, rows)
    # A fit that failed before it had a point fails at every point.
    hopeless = (summaries["kind"] == Kind.FAILED) & ~summaries["point"].any(axis=1)
    movable = (summaries["kind"] != Kind.RESTING) & ~hopeless
    return bool(np.any(summaries["point"][movable] != point))


def is_misleading(task: Task, rows: Array, answer: Estimate, witness: Estimate) -> bool:
    """Whether the rows' linearisation error may exceed the precision that `answer` claims.

    That error is about the square of the distance that the point has moved, as a share of the cost.

    Args:
        witness: The estimate from fresh rows alone, in case the stale ones hold `answer` back.
    """
    summaries = read_rows(task, rows)
    fitted, count = summaries[summaries["kind"] == Kind.FITTED], len(answer.weights)
    if not len(fitted):
        return False
    point, energy = fitted["point"][0], fitted["energy"].sum(axis=0) + 1e-100
    weights = point[:count] / max(point[0], 1e-12 * point[:count].max())
    shares = energy / (energy @ answer.weights)
    # Fresh rows that are held far from their optimum fit badly, and their intervals say nothing.
    held = witness.status == POOR_FIT
    nearest = witness.weights if held else np.clip(weights, *witness.intervals.T)
    misses = np.abs(weights - [answer.weights, nearest])
    distance = (misses @ shares).max() + np.abs(point - answer.point)[count:].sum()
    return bool(distance**2 > np.diff(answer.intervals)[:, 0] @ shares / 2)


def as_failed(task: Task, rows: Array) -> Array:
    """The same rows, marked so that they are discounted and listed."""
    summaries = read_rows(task, rows)
    summaries["kind"][summaries["kind"] == Kind.FITTED] = Kind.FAILED
    return summaries.view(float)
