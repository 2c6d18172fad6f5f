"""The half of the estimator that sees only summaries. Equal rows give equal answers."""

from dataclasses import replace

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.model.motion import CHANNELS
from arm_core.model.task import Task
from arm_core.model.uncertainty import DEFAULT_SPREAD
from ioc_agents.constraint import stacked_rank
from ioc_agents.estimator.model import model_of
from ioc_agents.estimator.result import (
    IDENTIFIED,
    POOR_FIT,
    UNIDENTIFIABLE,
    Estimate,
    SegmentReport,
)
from ioc_agents.estimator.stack import Stack
from ioc_agents.estimator.summary import (
    WORST_MISFIT,
    Kind,
    Summaries,
    cost_size,
    misfits,
    outliers,
    point_size,
    read_rows,
    surely_off,
    unpack_factors,
    voters,
)
from ioc_agents.estimator.verdict import (
    CHECK,
    judge,
    judge_model,
    poor_fit,
    spread_of,
    unidentifiable_reason,
)

TOLERANCE = 1e-7
MAX_PASSES = 40
_LAST_STEP = 0.03  # of a half-width: the most that a fit may have left to go when its passes end


def combine(task: Task, rows: Array, reach: float | None = None) -> Estimate:
    """The estimate from any number of `LocalFit` rows, made at any points or at none.

    Args:
        reach: By how many half-widths the estimate may lie from where the rows were made.
            By default one, and far less once the passes have come to an end.
    """
    summaries = read_rows(task, rows)
    kinds, discounted, misfit = summaries["kind"], outliers(summaries), misfits(summaries)
    fitted = (kinds == Kind.FITTED) & ~discounted
    if fitted.any():
        result = _from_likelihoods(task, summaries, fitted, reach)
    elif np.any(kinds == Kind.CONSTRAINT):
        result = _from_constraints(task, summaries[kinds == Kind.CONSTRAINT])
    else:
        result = _from_nothing(task, summaries)
    few = summaries["energy"].any() and summaries["effectiveness"].sum() < len(result.names) - 1
    if few and result.status != UNIDENTIFIABLE:
        result = _too_few_equations(result)
    reports = zip(summaries["effectiveness"], misfit, discounted, strict=True)
    return replace(
        result,
        goals=_goals(task, summaries, result.point),
        segments=tuple(SegmentReport(int(e), float(m), bool(d)) for e, m, d in reports),
    )


def _too_few_equations(result: Estimate) -> Estimate:
    """Whatever the likelihood makes of them: it can take rounding for information, or misfit."""
    others = np.arange(len(result.names)) > 0
    intervals = np.where(others[:, None], [0.0, np.inf], 1.0)
    reason = unidentifiable_reason(result.names, others)
    return replace(result, intervals=intervals, status=UNIDENTIFIABLE, reason=reason)


def _from_nothing(task: Task, summaries: Summaries) -> Estimate:
    names = task.cost.names
    status, reason = (
        UNIDENTIFIABLE,
        (
            "The arm rests, or never leaves its reference, so the data determines none of "
            f"{', '.join(names)}. Record it returning from a displacement."
        ),
    )
    point = (np.arange(point_size(task)) < len(names)).astype(float)
    if len(failed := summaries[summaries["kind"] == Kind.FAILED]):
        status, reason = poor_fit(f"No optimal motion lies near the data. {CHECK}")
        point = failed["point"][0] if failed["point"][0].any() else point
    intervals = np.array([[1.0, 1.0]] + [[0.0, np.inf]] * (len(names) - 1))
    return Estimate(names, np.ones(len(names)), intervals, status, reason, point=point)


def _from_constraints(task: Task, summaries: Summaries) -> Estimate:
    """Inverse KKT. It is the answer on exact data, and otherwise where the likelihood starts."""
    stack = Stack(task, summaries)
    point = stack.solve()
    spread = spread_of(stack, point)
    status, reason = judge(_labels(task), spread, 0.0, 0.0)
    count = stack.count
    # Where several costs explain the data exactly, a fit would tell them apart by its rounding.
    precise = np.all(spread.widths < _negligible(stack, point)) or (
        status == UNIDENTIFIABLE and stacked_rank(stack.factors[:, :, :count]) < count - 1
    )
    exact = precise and summaries["residual"].max() < TOLERANCE and task.references
    model = model_of(task)
    # Exact torques vouch for the model. Positions alone are as exact on an arm of twice the mass.
    exact = exact and (not model or status != IDENTIFIED or summaries["sensed"].any())
    if not exact:
        floor = np.minimum(spread.widths, 0.1 * stack.neutral)[:count]
        point[:count] = np.maximum(point[:count], floor)
        if status != UNIDENTIFIABLE:
            status, reason = UNIDENTIFIABLE, "The data is not exact, and its fit has yet to run."
    if model:
        equations = unpack_factors(summaries)[:, stack.costs :, stack.costs :]
        point = np.append(point, model.guess(np.vstack(list(equations))))
    names = task.cost.names
    return Estimate(
        names, spread.weights, spread.intervals, status, reason, point=point, settled=bool(exact)
    )


def _from_likelihoods(
    task: Task, summaries: Summaries, fitted: Mask, reach: float | None
) -> Estimate:
    stack = Stack(task, summaries[fitted])
    point = stack.solve()
    spread = spread_of(stack, point)
    voting = voters(summaries)
    typical = float(np.median(misfits(summaries)[fitted & voting])) if any(fitted & voting) else 1.0
    typical *= surely_off(stack.summaries)
    status, reason = judge(_labels(task), spread, typical, float(np.mean(~fitted[voting])))
    if (
        status == IDENTIFIED
        and task.goal_per_motion
        and not task.references
        and any(voting & ~fitted)
    ):
        status, reason = poor_fit("No goal explains the discounted motions. Leave them out.")
    if status != UNIDENTIFIABLE and typical <= WORST_MISFIT:
        status, reason = judge_model(stack, point) or (status, reason)
    slack, following = 10 * _negligible(stack, point), stack.restrained(point)
    # At a kink the steps never vanish, but those that are taken close in on it.
    stuck = np.all(np.abs(following - stack.points) <= _negligible(stack, point), axis=1)
    if reach is None:  # a fit that wanders far from its optimum can take a short step by chance
        spent = stack.summaries["passes"].min() >= MAX_PASSES and not np.ptp(stack.points, 0).any()
        reach = _LAST_STEP if spent or stuck.all() else 1.0
    if status == IDENTIFIED and np.any(
        np.abs(point - stack.centre) > reach * spread.widths + slack
    ):
        status, reason = poor_fit(f"The fit did not settle on one set of weights. {CHECK}")

    # Weights that will be believed converge fully; the others, to far inside their intervals.
    rough = 1e-2 if stack.model else 1e-3
    slack = slack + spread.widths * (1e-6 if status == IDENTIFIED else rough)
    near = np.all((np.abs(point - stack.points) <= slack)[:, : stack.costs], axis=1)
    if stack.model:  # then even a small step in the weights may go with a much better fit
        gains = np.sum(
            ((point - stack.points) / stack.units @ stack.triangle[:, :-1].T) ** 2, axis=1
        )
        enough = 1e-8 if status == IDENTIFIED else 1e-3
        near &= gains <= enough * stack.summaries["squares"].sum() + 1e-14
    near |= stuck
    point = stack.summaries["point"][np.argmax(near)] if near.any() else following
    moving = summaries[summaries["kind"] != Kind.RESTING]
    levels = stack.summaries["noise"].reshape(-1, 3, task.arm.dof)
    return Estimate(
        task.cost.names,
        spread.weights,
        spread.intervals,
        status,
        reason,
        noise={
            name: np.median(level[level.any(axis=1)], axis=0)
            for name, level in zip(CHANNELS, levels.swapaxes(0, 1), strict=True)
            if level.any()
        },
        model_shares=spread.shares,
        advice=spread.advice,
        point=point,
        settled=bool(np.all(moving["point"] == point)),
    )


def _negligible(stack: Stack, point: Array) -> Array:
    """A change in the point that is too small to matter."""
    sizes = np.ones(len(point))
    sizes[: stack.count] = (point + 1e-3 * stack.neutral)[: stack.count]
    return TOLERANCE * sizes


def _labels(task: Task) -> list[str]:
    goals = [f"the goal of {joint}" for joint in task.arm.joints]
    return [*task.cost.names, *goals][: cost_size(task)]


def _goals(task: Task, summaries: Summaries, point: Array) -> Array | None:
    if task.references or not len(summaries):
        return None
    if not task.goal_per_motion:
        return point[len(task.cost.names) : cost_size(task)]
    motions = summaries["motion"].astype(int)
    precision = summaries["goal_precision"] + 1e-100
    sums = np.zeros((2, motions.max() + 1, task.arm.dof))
    np.add.at(sums[0], motions, precision * summaries["goal"])
    np.add.at(sums[1], motions, precision)
    return sums[0] / np.maximum(sums[1], 1e-100)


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
    goal, model = np.split(np.abs(point - answer.point)[count:], [cost_size(task) - count])
    distance = (misses @ shares).max() + goal.sum() + DEFAULT_SPREAD * model.max(initial=0)
    return bool(distance**2 > np.diff(answer.intervals)[:, 0] @ shares / 2)


def as_failed(task: Task, rows: Array) -> Array:
    """The same rows, marked so that they are discounted and listed."""
    summaries = read_rows(task, rows)
    summaries["kind"][summaries["kind"] == Kind.FITTED] = Kind.FAILED
    return summaries.view(float)
