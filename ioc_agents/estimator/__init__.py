"""Maximum-likelihood weights, with intervals and a verdict, in halves that agents can share."""

from ioc_agents.estimator.combine import MAX_PASSES, as_failed, combine, is_misleading, is_stale
from ioc_agents.estimator.local import LocalFit, estimate, looks_exact
from ioc_agents.estimator.result import Estimate, SegmentReport
from ioc_agents.estimator.summary import point_size, row_width
from ioc_agents.estimator.verdict import judge_equations

__all__ = [
    "MAX_PASSES",
    "Estimate",
    "LocalFit",
    "SegmentReport",
    "as_failed",
    "combine",
    "estimate",
    "is_misleading",
    "is_stale",
    "judge_equations",
    "looks_exact",
    "point_size",
    "row_width",
]
