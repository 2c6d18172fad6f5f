"""The arms, references and starts on which the controller is measured."""

import numpy as np

from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.task_file import make_task
from arm_learning.results.words import overall_error
from ioc_agents.estimator import estimate
from ioc_agents.segments import make_segments

COST = [
    {"feature": "torque_error", "weight": 1},
    {"feature": "position", "weight": 10},
    {"feature": "velocity", "weight": 2},
]
_PAPER = {"amplitude": [1 / 2, 1 / 3], "frequency": [2, 3]}
SINUSOIDS = {
    "two_link_horizontal": _PAPER,
    "two_link": _PAPER,
    "ur5": {"offset": [0, -1.2, 1.2, -1, -1, 0], "amplitude": 0.4, "frequency": [1, 2, 3] * 2},
    "panda": {
        "offset": [0, -0.3, 0, -1.6, 0, 1.8, 0.8],
        "amplitude": 0.4,
        "frequency": [1, 2, 3, 1, 2, 3, 1],
    },
}


def tracking_task(robot: str, **entries) -> Task:
    """The tracking paper's cost, on a sinusoid unless `entries` say otherwise."""
    reference = entries.pop("reference", None) or {"sinusoid": SINUSOIDS[robot]}
    return make_task({"robot": robot, "reference": reference, "cost": COST, **entries})


def large_starts(task: Task, count: int, seed: int = 1234) -> np.ndarray:
    """(count, 2, n): up to 1.3 rad (0.8 beyond two joints) and 1 rad/s off the reference."""
    n = task.arm.dof
    errors = np.random.default_rng(seed).uniform(-1, 1, (count, 2, n))
    return np.array(task.reference.at(0.0)[:2]) + errors * [[1.3 if n <= 2 else 0.8], [1.0]]


def recovery_errors(task: Task, motions: list[Motion]) -> tuple[float, float]:
    """How far the weights that are learned from the motions miss: overall, and the worst one."""
    blind, true = task.with_weights(None), task.cost.weights / task.cost.weights[0]
    learned = estimate(blind, make_segments(blind, motions)).weights
    return overall_error(learned, true), np.abs(learned / true - 1).max()
