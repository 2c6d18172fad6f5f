"""Rough, model-free views of measured signals. They start the fit, and never bias its end."""

import math

import numpy as np
from scipy.linalg.lapack import dpbsv

from arm_model import batch
from arm_model.arrays import Array
from arm_model.task import Task

_PENALTIES = 10.0 ** np.arange(-6, 11)


def noise_level(values: Array) -> Array:
    """Each column's white noise, from high differences. A fast signal makes it too large."""
    order = min(6, len(values) // 2)
    rough = np.abs(np.diff(values, order, axis=0))
    return np.median(rough, axis=0) * 1.4826 / math.sqrt(math.comb(2 * order, order))


def smooth(values: Array) -> Array:
    """Whittaker's smoother on third differences, by generalised cross-validation in each column."""
    rows = len(values)
    if rows < 8:
        return values
    stencil, band = np.array([-1.0, 3, -3, 1]), np.zeros((4, rows))
    for lag in range(4):
        band[lag, : rows - lag] = np.convolve(np.ones(rows - 3), stencil[lag:] * stencil[: 4 - lag])
    spectrum = (2 - 2 * np.cos(np.pi * np.arange(1.5, rows - 2) / (rows - 1))) ** 3
    centred, fits, scores = values - values[0], [], []
    for penalty in _PENALTIES:
        fit = dpbsv(penalty * band + np.eye(4, 1), centred, lower=True)[1]
        freedom = np.sum(penalty * spectrum / (1 + penalty * spectrum))
        fits.append(fit)
        scores.append(np.sum((fit - centred) ** 2, axis=0) / freedom**2)
    best = np.argmin(scores, axis=0)
    return values[0] + np.array(fits)[best, :, np.arange(values.shape[1])].T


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
