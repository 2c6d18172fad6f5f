"""Velocities and efforts that are missing, in part or in all but name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.recordings.cleaning.signals import block_means, rms, sure_noise
from arm_core.recordings.joint_log import JointLog, any_in_row
from arm_core.recordings.notes import Notes

# With more holes than this, a channel is worth less than the rows that it would cost.
MOST_HOLES = 0.05


def complete(logs: Sequence[JointLog], notes: Notes) -> list[JointLog]:
    """Give up a channel with many NaNs, or else the rows that have one.

    The effort of a log's last row acts on nothing, and may stay NaN.
    """
    logs = list(logs)
    for name in ("velocity", "effort"):
        if getattr(logs[0], name) is None:
            continue
        holes = [any_in_row(~np.isfinite(getattr(log, name))) for log in logs]
        for rows in holes if name == "effort" else ():
            rows[-1:] = False
        count, total = sum(map(np.count_nonzero, holes)), sum(map(len, logs))
        if count > MOST_HOLES * total:
            notes.add(f"the {name} is empty or NaN in {count} of {total} samples, and is not used")
            logs = drop_channel(logs, name)
        else:
            notes.add(f"samples with an empty or NaN {name} left out: {{count}}", count)
            logs = [log.without(rows) for log, rows in zip(logs, holes, strict=True)]
    return logs


def drop_channel(logs: Sequence[JointLog], name: str) -> list[JointLog]:
    """The same logs without `velocity` or without `effort`."""
    absent: dict[str, Any] = {name: None}
    return [replace(log, **absent) for log in logs]


def rate_over_velocity(logs: Sequence[JointLog]) -> Array:
    """For each joint, how much faster its position changes than its velocity says.

    It is 1 where they agree, infinite for a velocity of zero, and NaN for a joint that hardly
    moves. The logs are evenly spaced.
    """
    moved, claimed = [], []
    noise = sure_noise(max(logs, key=len).position)
    for log in logs:
        assert log.velocity is not None
        size = int(np.clip(0.2 / log.step, 1, max(len(log) // 3, 1)))
        mean_velocity = block_means((log.velocity[1:] + log.velocity[:-1]) / 2, size)
        claimed.append(mean_velocity * size * log.step)
        moved.append(np.diff(log.position[::size], axis=0))
    change, claim = np.concatenate(moved), np.concatenate(claimed)
    telling = rms(change) > np.maximum(5 * noise, 1e-3)
    overlap = np.sum(change * claim, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(telling, np.sum(change**2, axis=0) / overlap, np.nan)
