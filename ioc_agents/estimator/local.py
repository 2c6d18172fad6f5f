"""The half of the estimator that sees trajectories."""

from collections.abc import Sequence

import numpy as np

from arm_model.arrays import Array
from arm_model.motion import Motion
from arm_model.task import Task
from ioc_agents.constraint import eliminate_costates, feature_scales, independent_rows
from ioc_agents.estimator.extremal import FittedExtremal
from ioc_agents.estimator.summary import Kind, Summaries, layout, pack_factor, point_size, row_width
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
        with np.errstate(all="ignore"):
            rows = [part.summarise(point).view(float) for part in self._parts]
        return np.array(rows).reshape(-1, row_width(self.task))

    def motions(self) -> list[Motion]:
        """Each segment's optimal motion under the last point; where none was fitted, its data."""
        return [part.motion() for part in self._parts]


class _Part:
    def __init__(self, task: Task, segment: Segment) -> None:
        self.segment, n = segment, task.arm.dof
        horizon = segment.horizon(task, segment.last_position)
        q, v, _, u = (target[: segment.length] for target in horizon.targets)
        errors = segment.completed - np.pad(np.hstack([q, v, u]), ((0, 1), (0, 0)), "edge")
        self.spread = errors[: max(segment.length, 2)].std(axis=0)
        size = np.repeat(self.spread.reshape(3, n).max(axis=1), n) + 1e-9

        steps = horizon.linearise(segment.completed[:-1])
        energy = steps.features.sum(axis=0)
        self.extremal = FittedExtremal(task, segment, energy + 1e-12 * energy.max() + 1e-100, size)
        self.first = np.zeros(1, layout(task))
        first = self.first[0]
        first["motion"], first["goal"] = segment.motion, segment.last_position
        jitter = 2 * segment.noise[:n] * (segment.length >= _STEPS_TO_SEE_NOISE)
        if np.all(self.spread[:n] < np.maximum(jitter, LEAST_EXCURSION)):
            first["kind"] = Kind.RESTING if size[0] < LARGEST_JITTER else Kind.FAILED
            return

        matrix = eliminate_costates(steps, segment.at_limit)
        factor = np.zeros((point_size(task) + 1,) * 2)
        factor[: len(matrix), : len(matrix)] = matrix
        first["kind"], first["factor"] = Kind.CONSTRAINT, pack_factor(factor)
        first["effectiveness"] = len(independent_rows(matrix, feature_scales(steps)))
        first["energy"], first["excursion"] = energy, size[0]
        defects = np.abs(steps.following - segment.completed[1:, : 2 * n]) / size[: 2 * n]
        first["residual"] = defects.max()
        if not np.isfinite(self.first.view(float)).all():
            self.first[:] = 0
            first["kind"] = Kind.FAILED

    def summarise(self, point: Array | None) -> Summaries:
        if point is None or self.first["kind"] != Kind.CONSTRAINT:
            return self.first
        summaries = self.first.copy()
        summary, extremal = summaries[0], self.extremal
        summary["kind"], summary["point"] = Kind.FAILED, point
        failed = summaries.copy()
        try:
            regression = extremal.fit(point)
        except np.linalg.LinAlgError:
            extremal.restart()
            return failed
        if regression is None:
            return failed
        channels, n = extremal.channels, len(extremal.goal)
        summary["kind"], summary["factor"] = Kind.FITTED, pack_factor(regression.factor)
        residuals, precision = regression.residuals, regression.noise**-2.0
        summary["noise"][channels.measured] = np.sqrt(residuals.squares / residuals.freedom)
        summary["freedom"], summary["squares"] = (
            residuals.freedom.sum(),
            residuals.squares @ precision,
        )
        summary["excess"] = residuals.excess @ precision
        summary["excess_variance"] = residuals.excess_variance @ precision**2
        motion = (self.spread**2 * channels.measured).reshape(3, n).sum(axis=1)
        left = (summary["noise"] ** 2).reshape(3, n).sum(axis=1)
        summary["residual"] = np.sqrt(np.mean(left[motion > 0] / motion[motion > 0]))
        if extremal.own_goal:
            summary["goal"] = extremal.goal
            summary["goal_precision"] = 1 / regression.variances[-n:]
        return summaries if np.isfinite(summaries.view(float)).all() else failed

    def motion(self) -> Motion:
        segment = self.segment
        q, v, u = np.hsplit(self.extremal.rows.copy(), 3)
        u[-1] = np.nan
        return Motion(segment.time, q, v, u, segment.reference, segment.label)
