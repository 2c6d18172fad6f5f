"""Made-up learned costs, and an outside reading of a plan's rows."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

import arm_learning as al
from arm_core.model.primitive import DEFAULT_WEIGHTS, SIZE, Primitive
from testbed.scenes import HOME

HOMES = {**HOME, "two_link": [0.6, 0.9]}


def shown(robot, duration=3.0, seed=0, **entries):
    """A task as `learn` would write it, for a wavy motion that starts and ends moving."""
    task = al.make_task({"robot": robot, **entries})
    random, phase = np.random.default_rng(seed), np.linspace(0, 1, SIZE)[:, None]
    travel, wave = random.uniform(-1, 1, (2, task.arm.dof))
    mean = HOMES.get(robot, 0.0) + 0.7 * travel * phase + 0.2 * wave * np.sin(2 * np.pi * phase)
    ends = mean[[0, -1], None] + [[-0.2], [0.2]]
    primitive = Primitive(task.arm, mean, DEFAULT_WEIGHTS, np.ones(task.arm.dof), duration, 5, ends)
    return task.with_entries(primitive=primitive.describe())


def assert_keeps_the_limits(plan, share=1.0):
    """Between the rows too, as joint_trajectory_controller would join them."""
    arm, motion = plan.task.arm, plan.motion
    curve = CubicHermiteSpline(motion.time, motion.position, motion.velocity)
    q, v, a = (curve(np.linspace(0, plan.duration, 1501), order) for order in range(3))
    assert np.all((arm.lower_limit - 1e-9 <= q) & (q <= arm.upper_limit + 1e-9))
    assert np.all(np.abs(v) <= share * arm.velocity_limit + 1e-9)
    assert np.all(np.abs(list(map(arm.inverse_dynamics, q, v, a))) <= share * arm.torque_limit)
    assert not motion.velocity[-1].any()
