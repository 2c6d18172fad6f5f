"""Whether the controller takes a task on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.references import Reference
from arm_core.model.task import Task

# A plan rests on its limits, so the spline through its rows passes them by a little.
POSITION_SLACK = 0.01
OVERSHOOT = 1.25
LASTING = 0.3
_LOOKS = 7


def check_task(task: Task, torque_limit: Array) -> None:
    """Raise an `InputError` if the cost is nil or the reference is beyond the arm's limits."""
    arm, reference = task.arm, task.reference
    bounds = Bounds(arm.lower_limit, arm.upper_limit, arm.velocity_limit, torque_limit)
    if not task.cost.weights.any():
        raise InputError("cost: every weight is zero; give at least one a positive value")
    with within("reference"):
        if "recording" in task.entries["reference"]:
            _check_recording(arm, reference, bounds)
        else:
            check_reference(arm, reference, bounds=bounds)


def _check_recording(arm: Arm, reference: Reference, bounds: Bounds) -> None:
    """Speeds and torques are refused only if they stay well past their limits."""
    free = np.full(arm.dof, np.inf)
    lower, upper = arm.lower_limit - POSITION_SLACK, arm.upper_limit + POSITION_SLACK
    check_reference(arm, reference, bounds=Bounds(lower, upper, free, free))
    times = np.arange(0.0, reference.end or 0.0, LASTING / (_LOOKS - 1))
    q, v, a = reference.at(times)
    loads = np.hstack([v / bounds.velocity, batch.torques(arm, q, v, a) / bounds.torque])
    over = np.pad(np.abs(loads) > OVERSHOOT, ((_LOOKS // 2, _LOOKS // 2 + 1), (0, 0)))
    lasting = sliding_window_view(over, _LOOKS, axis=0)[:-1].min(axis=2)
    if lasting.any():
        check_reference(arm, reference, times[lasting.any(axis=1)], bounds)
