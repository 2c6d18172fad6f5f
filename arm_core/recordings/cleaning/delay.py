"""When a recorded effort acted: over its row's step, over the step before, or at an instant."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.recordings.cleaning.signals import between
from arm_core.recordings.joint_log import JointLog

JUDGED_ROWS = 2000
AVERAGED_ROWS = 20
# A delay is taken as real if it leaves less than this share of the miss.
EXPLAINED = 0.2
# A torque that is sampled at an instant trails its step's mean by about half a step.
SAMPLING_DELAYS = (0.2, 0.8)


def effort_delay(logs: Sequence[JointLog], arm: Arm) -> float:
    """The steps by which the effort trails the mean torque of each row's step, from 0 to 1."""
    log = max(logs, key=len).rows(slice(0, JUDGED_ROWS))
    if log.velocity is None or log.effort is None or len(log) < 8:
        return 0.0
    q, v = log.position, log.velocity
    a = np.diff(v, axis=0) / log.step
    euler, midpoint, gravity = (
        _averaged(batch.torques(arm, *state)[:-1])
        for state in ((q[:-1], v[:-1], a), (between(q), between(v), a), (between(q), 0 * a, 0 * a))
    )
    own, following = _averaged(log.effort[:-2]), _averaged(log.effort[1:-1])
    on_time, late = (
        min(float(np.linalg.norm(needed - effort)) for needed in (euler, midpoint))
        for effort in (own, following)
    )
    if on_time < 1e-9 or not (rise := following - own).any():
        return 0.0
    miss = midpoint - own
    delay = float(np.sum(miss * rise) / np.sum(rise**2))
    left = float(np.linalg.norm(miss - delay * rise))
    # A slightly wrong mass can look like a delay, and must stay for the fit to see.
    rival = _left_by_masses(miss, np.stack([midpoint, gravity], axis=-1))
    sampled = SAMPLING_DELAYS[0] < delay < SAMPLING_DELAYS[1] and left < min(late, rival / 2)
    if sampled and left < EXPLAINED * on_time:
        return delay
    return float(late < EXPLAINED * on_time)


def advanced(log: JointLog, delay: float) -> JointLog:
    """The log with each effort taken `delay` steps later. A whole step costs the last row."""
    assert log.effort is not None
    if delay == 1:
        return replace(log.rows(slice(0, -1)), effort=log.effort[1:])
    means = between(log.effort, delay)
    means = np.where(np.isnan(means), log.effort[:-1], means)
    return replace(log, effort=np.vstack([means, log.effort[-1]]))


def _averaged(values: Array) -> Array:
    window = np.hanning(min(AVERAGED_ROWS, len(values) // 6) + 2)[1:-1]
    return sliding_window_view(values, len(window), axis=0) @ (window / window.sum())


def _left_by_masses(miss: Array, loads: Array) -> float:
    """The norm of `miss` (N, n), once each joint's best multiples of `loads` (N, n, k) are gone."""
    basis, columns = loads.transpose(1, 0, 2), miss.T[:, :, None]
    return float(np.linalg.norm(columns - basis @ (np.linalg.pinv(basis) @ columns)))
