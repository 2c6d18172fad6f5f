"""Maximum-likelihood weights, with intervals and a verdict, in halves that agents can share."""

from ioc_agents.estimator.central import MAX_PASSES, estimate
from ioc_agents.estimator.combine import combine
from ioc_agents.estimator.local import LocalFit
from ioc_agents.estimator.result import Estimate, SegmentReport
from ioc_agents.estimator.summary import point_size, row_width

__all__ = [
    "MAX_PASSES",
    "Estimate",
    "LocalFit",
    "SegmentReport",
    "combine",
    "estimate",
    "point_size",
    "row_width",
]
