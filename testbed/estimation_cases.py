"""The arms, costs and noise that the estimator's benchmarks and tests share."""

from dataclasses import replace

import numpy as np

from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.optimal.planner import plan
from arm_core.task_file import make_task
from arm_learning.tracking import run_closed_loop
from ioc_agents.estimator import Estimate, estimate
from ioc_agents.segments import make_segments

TWO_LINK = {
    "robot": "two_link",
    "model_uncertainty": 0,
    "reference": {"goal": [np.pi / 2, 0]},
    "integrator": "euler",
    "cost": [
        {"feature": "torque", "shared": True, "weight": 0.1},
        {"feature": "position", "weight": [2, 1]},
        {"feature": "velocity", "weight": [0.5, 0.3]},
    ],
}
TWO_LINK_STARTS = [[-1.5, 0.5], [0, -1], [0.5, 1.5], [3, -1]]

UR5_GOAL = [0.3, -1.2, 1.0, -0.5, 0.6, 0.2]
UR5 = {
    "robot": "ur5",
    "model_uncertainty": 0,
    "reference": {"goal": UR5_GOAL},
    "integrator": "semi_implicit_euler",
    "cost": [
        {"feature": "torque_error", "shared": True, "weight": 0.01},
        {"feature": "position", "weight": [10, 20, 15, 5, 4, 3]},
        {"feature": "velocity", "weight": [1, 2, 1.5, 0.5, 0.4, 0.3]},
    ],
}
UR5_STARTS = UR5_GOAL + np.random.default_rng(0).uniform(-0.7, 0.7, (4, 6))

CHANNELS = ("position", "velocity", "effort")


def two_link(**changes) -> Task:
    """The vertical arm's task, with some entries changed."""
    return make_task({**TWO_LINK, **changes})


def endless_tracking(steps: int) -> tuple[Task, list[Motion]]:
    """One motion that never comes to rest, from the planner: IPOPT takes minutes at this length."""
    task = two_link(
        reference={"sinusoid": {"amplitude": [0.5, 0.3], "frequency": [2, 3]}}, step=0.05
    )
    return task, [plan(task, np.array([1.0, -1, 0, 0]), 0.05 * steps).motion]


def tracking_task(robot):
    """The demo's reference and cost."""
    reference = {"sinusoid": {"amplitude": [1 / 2, 1 / 3], "frequency": [2, 3]}}
    weights = {"torque_error": 1, "position": 10, "velocity": 2}
    cost = [{"feature": name, "weight": weight} for name, weight in weights.items()]
    return make_task({"robot": robot, "reference": reference, "cost": cost})


def returns(controller, size, seed):
    """Five noise-free runs of 1.5 s at 500 Hz, from errors of up to `size`."""
    start = np.array(controller.task.reference.at(0.0)[:2])
    errors = np.random.default_rng(seed).uniform(-size, size, (5, *start.shape))
    return [run_closed_loop(controller, *(start + error), 1.5).motion for error in errors]


def observe(motions: list[Motion], seed: int, noise=1e-3, channels=CHANNELS) -> list[Motion]:
    """What sensors on `channels` would give, with one noise level or one for each of the three."""
    random, seen = np.random.default_rng(seed), []
    for motion in motions:
        draws = random.normal(size=(3, *motion.position.shape)) * np.reshape(noise, (-1, 1, 1))
        values = {
            name: getattr(motion, name) + draw if name in channels else None
            for name, draw in zip(CHANNELS, draws, strict=True)
        }
        seen.append(replace(motion, **values))
    return seen


def learn(task: Task, motions: list[Motion]) -> Estimate:
    """The default estimator, kept from the task's weights."""
    blind = task.with_weights(None)
    return estimate(blind, make_segments(blind, motions))


def truth(task: Task):
    """The task's weights over the first."""
    return task.cost.weights / task.cost.weights[0]


def covered(result: Estimate, true):
    """Whether each weight but the first lies in its interval."""
    return ((result.intervals[:, 0] <= true) & (true <= result.intervals[:, 1]))[1:]


def half_widths_off(result: Estimate, true):
    """How far each weight but the first is from the truth, over its interval's reach that way."""
    reach = np.where(true > result.weights, *result.intervals.T[::-1]) - result.weights
    return np.abs((true - result.weights)[1:] / reach[1:])
