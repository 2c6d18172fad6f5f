"""Filling in the channels that were not measured. They start the fit, and never bias its end."""

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.noise import smooth
from arm_core.model.task import Task


def complete(task: Task, measured: Array, step: float) -> Array:
    """Rows of [q, v, u] with whatever is NaN filled in, as the task's integrator would have it."""
    q, v, u = np.hsplit(measured.copy(), 3)
    if np.isnan(v).any():
        q = smooth(q)
        v = np.where(np.isnan(v), _velocity(q, step, task.integrator), v)
    elif np.isnan(u[:-1]).any():
        v = smooth(v)
    if np.isnan(u[:-1]).any():
        place = 0.5 if task.integrator == "rk4" else 0.0
        state = (x[:-1] + place * np.diff(x, axis=0) for x in (q, v))
        needed = batch.torques(task.arm, *state, np.diff(v, axis=0) / step)  # type: ignore[call-arg]
        u[:-1] = np.where(np.isnan(u[:-1]), needed, u[:-1])
    u[-1] = u[-2]
    return np.hstack([q, v, u])


def _velocity(q: Array, step: float, integrator: str) -> Array:
    if integrator == "rk4" or len(q) < 4:
        return np.gradient(q, step, axis=0, edge_order=min(2, len(q) - 1))  # type: ignore[call-overload]
    slopes = np.diff(q, axis=0) / step
    if integrator == "euler":
        return np.vstack([slopes, 2 * slopes[-1] - slopes[-2]])
    return np.vstack([2 * slopes[0] - slopes[1], slopes])
