"""The half of the estimator that sees trajectories, and both halves on one computer."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.motion import Motion
from arm_core.model.noise import smooth
from arm_core.model.references import Goal
from arm_core.model.task import Task
from arm_core.optimal.steps import knots
from arm_core.progress import progress_bar
from ioc_agents.constraint import GoalGuess, eliminate_costates, feature_scales, independent_rows
from ioc_agents.estimator.combine import MAX_PASSES, TOLERANCE, combine
from ioc_agents.estimator.extremal import FittedExtremal, knot_stride
from ioc_agents.estimator.model import model_of
from ioc_agents.estimator.result import Estimate
from ioc_agents.estimator.sensors import TorqueBalance
from ioc_agents.estimator.summary import (
    Kind,
    Summaries,
    cost_size,
    layout,
    pack_factor,
    point_size,
    row_width,
)
from ioc_agents.estimator.verdict import EXACT
from ioc_agents.segments import Segment

LEAST_EXCURSION = 2e-5  # rad or m: less is the ripple of sampling, and no sensor resolves it
LARGEST_JITTER = 0.02  # rad or m: more is random motion, not a noisy sensor at rest
_STEPS_TO_SEE_NOISE = 12


class LocalFit:
    """Some segments, and their summaries.

    Each summary starts from the last one's fit. Repeating it at one point converges quickly to a
    row that depends on the segment and that point alone.
    """

    def __init__(self, task: Task, segments: Sequence[Segment]) -> None:
        self.task = task
        self._parts = [_Part(task, segment) for segment in segments]

    def summarise(self, point: Array | None = None) -> Array:
        """One finite row for each segment: its constraint, or its likelihood near `point`."""
        if point is not None:  # bare weights stand for those on the prior's model
            point = np.pad(point, (0, point_size(self.task) - len(point)))
        rows = [part.summarise(point).view(float) for part in self._parts]
        return np.array(rows).reshape(-1, row_width(self.task))

    def motions(self) -> list[Motion]:
        """Each segment's optimal motion under the last point; where none was fitted, its data."""
        return [part.motion() for part in self._parts]


class _Part:
    """One segment. `first` is its point-free summary, on which the others build."""

    def __init__(self, task: Task, segment: Segment) -> None:
        self.task, self.segment, self.spread = task, segment, _spread(task, segment)
        self.size = np.repeat(self.spread.max(axis=1), task.arm.dof) + 1e-9
        self.guess: GoalGuess | None = None
        self._earlier, self._passes = np.zeros(point_size(task)), 0
        self.first = np.zeros(1, layout(task))
        self.first["motion"], self.first["goal"] = segment.motion, segment.last_position
        self.first["sensed"] = np.isfinite(segment.measured[:-1, -task.arm.dof :]).all()
        self.bound = np.zeros((0, point_size(task) - cost_size(task)))
        jitter = 2 * segment.noise[: task.arm.dof] * (segment.length >= _STEPS_TO_SEE_NOISE)
        if np.all(self.spread[0] < np.maximum(jitter, LEAST_EXCURSION)):
            self.first["kind"] = Kind.RESTING if self.size[0] < LARGEST_JITTER else Kind.FAILED
        else:
            self.first = _unless_failed(self._constraint, self.first)
        self.extremal = FittedExtremal(
            task, segment, self.first["energy"][0], self.size, self.guess, self.bound
        )

    def summarise(self, point: Array | None) -> Summaries:
        if point is None or self.first["kind"] != Kind.CONSTRAINT:
            return self.first
        summaries = self.first.copy()
        summaries["point"], summaries["earlier"], self._earlier = point, self._earlier, point
        summaries["passes"] = self._passes = self._passes + 1
        summaries = _unless_failed(self._likelihood, summaries)
        if summaries["kind"] == Kind.FAILED:
            self.extremal.restart()
        return summaries

    def motion(self) -> Motion:
        segment = self.segment
        q, v, u = np.hsplit(self.extremal.rows.copy(), 3)
        u[-1] = np.nan
        return Motion(segment.time, q, v, u, segment.reference, segment.label)

    def _constraint(self, summary: Summaries) -> None:
        task, segment, model = self.task, self.segment, model_of(self.task)
        model = None if segment.disturbed else model
        rows, states, costs = segment.completed, 2 * task.arm.dof, cost_size(task)
        factor = np.zeros(2 * [point_size(task) + 1])
        task = model.task_at(task, np.zeros(model.size)) if model else task
        horizon, rows = segment.horizon(task, segment.last_position), rows[:-1]
        defects = horizon.advance(rows)[0] - segment.completed[1:, :states]
        summary["residual"] = np.abs(defects / self.size[:states]).max()
        noisy, offsets = summary["sensed"] and summary["residual"] > TOLERANCE, np.zeros(1)
        if model and np.isfinite(segment.measured[:, task.arm.dof :]).any():
            few = knots(segment.length, knot_stride(segment))
            balance = TorqueBalance(model, segment, horizon.linearise(rows), few)
            self.bound = balance.bound
            factor[costs:, costs:][: len(balance.equations)] = balance.equations
            if noisy and balance.is_off:
                # Inverse KKT on a wrong model can be far off, so the segment corrects it first.
                guess = model.guess(balance.equations)
                horizon = segment.horizon(model.task_at(self.task, guess), segment.last_position)
                offsets = model.values(guess, "torque_offset")
        if noisy:  # inverse KKT takes the weight off a torque that is noisy, as a wrist's is
            rows = np.hstack([rows[:, :states], smooth(rows[:, states:]) - offsets])
        steps = horizon.linearise(rows)
        if segment.reference is None:
            self.guess = GoalGuess(steps, segment.at_limit, segment.last_position)
            matrix, summary["goal"] = self.guess.constraint, self.guess.goal(self.guess.weights)
        else:
            matrix = eliminate_costates(steps, segment.at_limit)
        factor[: len(matrix), : len(matrix)] = matrix
        summary["kind"], summary["factor"] = Kind.CONSTRAINT, pack_factor(factor)
        summary["effectiveness"] = len(independent_rows(matrix, feature_scales(steps)))
        summary["energy"], summary["excursion"] = steps.features.sum(axis=0), self.size[0]

    def _likelihood(self, summary: Summaries) -> None:
        extremal, measured = self.extremal, self.extremal.channels.measured
        regression = extremal.fit(summary["point"])
        residuals, precision = regression.residuals, regression.noise**-2.0
        summary["kind"], summary["factor"] = Kind.FITTED, pack_factor(regression.factor)
        variances = residuals.squares / residuals.freedom / (1 - extremal.correlations**2)
        summary["noise"][measured] = np.sqrt(variances)
        summary["freedom"], summary["doubt"] = residuals.freedom.sum(), extremal.doubt
        summary["squares"] = residuals.squares @ precision
        summary["excess"] = residuals.excess @ precision
        summary["excess_variance"] = residuals.excess_variance @ precision**2
        motion = np.sum(self.spread**2 * measured.reshape(3, -1), axis=1)
        left = np.sum(summary["noise"].reshape(3, -1) ** 2, axis=1)
        summary["residual"] = np.sqrt(np.mean(left[motion > 0] / motion[motion > 0]))
        if extremal.own_goal:
            summary["goal"] = extremal.goal
            summary["goal_precision"] = 1 / regression.variances[-len(extremal.goal) :]


def _spread(task: Task, segment: Segment) -> Array:
    """(3, n): how much q, v and u vary against the reference."""
    q, v, a = (segment.reference or Goal(segment.last_position)).at(segment.time)
    errors = segment.completed - np.hstack([q, v, batch.torques(task.arm, q, v, a)])
    return errors.std(axis=0).reshape(3, -1)


def _unless_failed(fill: Callable[[Summaries], None], blank: Summaries) -> Summaries:
    """A filled copy of `blank`; or one marked as failed, as data far from optimal may need."""
    filled, failed = blank.copy(), blank.copy()
    failed["kind"] = Kind.FAILED
    try:
        with np.errstate(all="ignore"):
            fill(filled[0])
    except (np.linalg.LinAlgError, FloatingPointError, InputError):
        return failed
    return filled if np.isfinite(filled.view(float)).all() else failed


def estimate(task: Task, segments: Sequence[Segment]) -> Estimate:
    """The maximum-likelihood weights of the task's features. Its own weights play no part."""
    fit = LocalFit(task, segments)
    result = combine(task, fit.summarise())
    with progress_bar("Fitting", " passes") as progress:
        for _ in range(MAX_PASSES):
            if result.settled:
                break
            result = combine(task, fit.summarise(result.point))
            progress.update()
    reports = zip(result.segments, segments, strict=True)
    labelled = tuple(replace(report, label=segment.label) for report, segment in reports)
    return replace(result, segments=labelled, fitted=tuple(fit.motions()))


def looks_exact(task: Task, segment: Segment) -> bool:
    """Equations with none to spare hold on noisy data too, so the dynamics must vouch for them."""
    (summary,) = _Part(task, segment).first
    to_spare = task.arm.dof * (segment.length - 2) > summary["effectiveness"]
    measured = not np.isnan(segment.measured[:-1]).any()
    return bool(
        to_spare or not summary["effectiveness"] or (measured and summary["residual"] < EXACT)
    )
