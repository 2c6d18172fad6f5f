"""The arms, references and starts on which the controller is measured."""

import numpy as np

from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.task_file import make_task
from arm_learning.report.words import overall_error
from arm_sim.plant import Plant
from ioc_agents.estimator import estimate
from ioc_agents.segments import make_segments

TICK = 0.002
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
    """(count, 2, n): up to 1.3 rad (0.8 beyond two joints) and 1 rad/s off, within the limits."""
    n = task.arm.dof
    errors = np.random.default_rng(seed).uniform(-1, 1, (count, 2, n))
    starts = np.array(task.reference.at(0.0)[:2]) + errors * [[1.3 if n <= 2 else 0.8], [1.0]]
    arm, speed = task.arm, 0.95 * task.arm.velocity_limit
    return starts.clip([arm.lower_limit + 0.1, -speed], [arm.upper_limit - 0.1, speed])


def drive(task: Task, torque, start, duration: float) -> Motion | None:
    """Run a function of (time, q, v) on the plant at 500 Hz; None if the arm runs away."""
    plant, rows = Plant(task.arm, *start), []
    times = TICK * np.arange(round(duration / TICK) + 1)
    for now in times.tolist():
        if not np.abs(plant.velocity).max() < 100:
            return None
        plant.command(torque(now, plant.position, plant.velocity))
        rows.append((plant.position, plant.velocity, plant.torque))
        plant.step(TICK)
    return Motion(times, *np.swapaxes(rows, 0, 1))


def pushed(controller, q, v, duration: float) -> Motion | None:
    """The return of a controller whose arm is suddenly at (q, v), with no warning."""
    on_reference = controller.task.reference.at(-1.0)[:2]
    controller.reset(-1.0, *on_reference)
    controller.tick(-1.0, *on_reference)
    return drive(controller.task, controller.tick, (q, v), duration)


def recovery_errors(task: Task, motions: list[Motion]) -> tuple[float, float]:
    """How far the weights that are learned from the motions miss: overall, and the worst one."""
    blind, true = task.with_weights(None), task.cost.weights / task.cost.weights[0]
    learned = estimate(blind, make_segments(blind, motions)).weights
    return overall_error(learned, true), np.abs(learned / true - 1).max()
