"""Learning a reference and a cost from people, who are not exactly optimal."""

from ioc_agents.people.demonstration import Demonstration, pack, prepare, unpack
from ioc_agents.people.estimator import LEARNED, WEIGHT_NAMES, Fit, fit, passes
from ioc_agents.people.finding import find_demonstrations, without_rests
from ioc_agents.people.scoring import Score

__all__ = [
    "LEARNED",
    "WEIGHT_NAMES",
    "Demonstration",
    "Fit",
    "Score",
    "find_demonstrations",
    "fit",
    "pack",
    "passes",
    "prepare",
    "unpack",
    "without_rests",
]
