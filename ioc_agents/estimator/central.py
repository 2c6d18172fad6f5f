"""The estimator on one computer: both halves, in turn, until the point stands still."""

from collections.abc import Sequence
from dataclasses import replace

from arm_core.model.task import Task
from arm_core.progress import progress_bar
from ioc_agents.estimator.combine import combine
from ioc_agents.estimator.local import LocalFit
from ioc_agents.estimator.result import Estimate
from ioc_agents.segments import Segment

MAX_PASSES = 40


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
