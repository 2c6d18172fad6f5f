"""The functions of time on which the trained terms depend."""

import numpy as np

from adp_controller.rollout.schedule import Schedule
from arm_core.arrays import Array
from arm_core.model.references import Reference

MOST_MODES = 14


def reference_modes(schedule: Schedule, reference: Reference) -> Array:
    """ψ, (knots, k): a constant, then the principal components of how the problem varies in time.

    They play the part of a periodic reference's harmonics, and exist for any reference.
    """
    count = len(schedule.gain)
    tables = (schedule.optimal, schedule.slope, *reference.at(schedule.knots.times))
    signals = np.hstack([_normalised(table.reshape(count, -1)) for table in tables])
    leading = _components(signals, 8)
    products = (leading[:, :, None] * leading[:, None]).reshape(count, -1)
    modes = _components(np.hstack([signals, _normalised(products)]), MOST_MODES - 1)
    return np.hstack([np.ones((count, 1)), modes / modes.std(axis=0)])


def _normalised(columns: Array) -> Array:
    varying = columns - columns.mean(axis=0)
    size = np.linalg.norm(varying)
    return varying / size if size > 1e-6 * np.linalg.norm(columns) else 0 * varying


def _components(columns: Array, most: int) -> Array:
    squares, directions = np.linalg.eigh(columns.T @ columns)
    return columns @ directions[:, squares > 1e-5][:, ::-1][:, :most]
