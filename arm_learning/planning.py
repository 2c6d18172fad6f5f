"""Planning a motion under a task's cost, and the task that tracks it."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from arm_core import inputs
from arm_core.files import Place
from arm_core.model.task import Task
from arm_core.optimal import planner
from arm_core.optimal.planner import Plan
from arm_core.recordings.motion_csv import write_motion
from arm_core.task_file import as_task
from arm_learning import saving
from arm_learning.values import Numbers, parse_duration, parse_start, split_numbers


def plan(
    task: Task | Place,
    start: Numbers,
    duration: float | str,
    *,
    goal: Numbers | None = None,
    step: float | str | None = None,
    headroom: float | str = 0.0,
) -> Plan:
    """The motion that minimises the task's cost within the arm's limits.

    Args:
        start: Joint positions, then velocities; positions alone mean at rest.
        goal: A pose that takes the place of the task's reference.
        step: Seconds between rows; by default the task's, or else 0.01.
        headroom: The share of each limit to leave unused, for a real arm's controller.
    """
    task = as_task(task)
    if goal is not None:
        with inputs.within("goal"):
            task = task.with_goals(inputs.vector(split_numbers(goal), task.arm.joints))
    if step is not None:
        with inputs.within("step"):
            task = replace(task, step=inputs.bounded(step, 1e-4, 10))
    with inputs.within("headroom"):
        headroom = inputs.bounded(headroom, 0, 0.9)
    state = np.concatenate(parse_start(start, task.arm))
    found = planner.plan(task, state, parse_duration(duration), headroom)
    if found.limits:
        logging.getLogger(__name__).warning("The plan reaches %s.", " and ".join(found.limits))
    return found


def tracking_task(plan: Plan, path: Place) -> Task:
    """The plan's task, with the plan as its reference. Its file will point to the CSV at `path`."""
    from arm_core.recordings.recorded_reference import reference_through

    return replace(
        plan.task,
        references=(reference_through(plan.motion),),
        goal_per_motion=False,
        entries={**plan.task.entries, "reference": {"recording": Path(path).resolve()}},
    )


@saving.save.register
def _save(plan: Plan, path: Place) -> None:
    write_motion(path, plan.motion, plan.task.arm.joints)
