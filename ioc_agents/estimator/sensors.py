"""What sensors make of a motion, and what the measured torques alone say of the model."""

from itertools import pairwise

import numpy as np

from arm_core.arrays import Array
from arm_core.least_squares import triangular_factor
from arm_core.optimal.steps import Knots, Steps
from ioc_agents.estimator.model import Model, mean_motion
from ioc_agents.segments import Segment

_WINDOW = 0.08  # seconds, over which the noise of an acceleration averages out
# Seconds. The filters of a slower log count in rows, since a sample of a torque is then far from
# its mean over the step.
_LONGEST_ROW = 0.015
_MOSTLY_NOISE = 0.5  # of a joint's miss, that a fit leaves
_FINEST = 1e-7  # of a signal's size


def sense(model: Model, unknowns: Array, segment: Segment, family: Array) -> None:
    """Pass a family of motions through the sensors, in place, and fill in the sensors' columns.

    A velocity or torque z is recorded as y + offset, with y + τ·dy/dt = z + κ·d²z/dt². The filter
    starts from the first recorded row, which therefore tells nothing else.

    Args:
        family: (L + 1, 3n, m). The last column is a motion, those before it are for the sensors'
            unknowns, and the others are changes in the motion.
    """
    n, step = model.arm.dof, min(segment.step, _LONGEST_ROW)
    offsets, lags = (model.values(unknowns, block) for block in ("torque_offset", "lag"))
    offset_units, lag_units = (model.units(block) for block in ("torque_offset", "lag"))
    for kind in range(2):
        channels = slice((kind + 1) * n, (kind + 2) * n)
        if np.isnan(segment.measured[:, channels]).all():
            continue
        values = family[: len(family) - kind, channels]  # the last torque never acts
        lag, bend = lags[kind] / step, lags[2 + kind] / step**2
        by_offset, by_lag, by_bend = (
            values[..., -5 - n : -5],
            values[..., kind - 5],
            values[..., kind - 3],
        )
        if len(values) > 2:
            of_motion = np.diff(values[..., -1], 2, axis=0)
            for channel in values.swapaxes(0, 1):  # one at a time stays in the processor's cache
                second = np.diff(bend * channel, 2, axis=0)
                channel[1:-1] += second
                channel[-1] += second[-1]
            by_bend[1:] = np.vstack([of_motion, of_motion[-1]]) * lag_units[2 + kind] / step**2
        values[0] = 0.0
        values[0, :, -1] = segment.completed[0, channels] - kind * offsets
        by_offset[0] = -kind * np.diag(offset_units)
        signal = values[..., -1].copy()
        if lag < 0:
            for channel in values.swapaxes(0, 1):
                channel[1:] -= lag * np.diff(channel, axis=0)
        else:
            _low_pass(signal, lag)
        by_lag[1:] = -np.diff(signal, axis=0) * lag_units[kind] / step
        _low_pass(values, max(lag, 0.0))
        values[..., -1] += kind * offsets
        by_offset += kind * np.diag(offset_units)


def _low_pass(values: Array, lag: float) -> None:
    """A first-order filter along the rows, in place, with a time constant of `lag` rows."""
    if lag > 0:
        values[1:] /= 1 + lag
        for before, row in pairwise(values):
            row += lag / (1 + lag) * before


class TorqueBalance:
    """How far the prior's model is from a segment's measured torques, optimal or not.

    Args:
        steps: The segment's completed rows, linearised on that model.

    Attributes:
        bound: (k, size) equations: the unknowns do not change the torques by more than they are
            off. That keeps a demonstrator's faults from being blamed on a model that is right.
        equations: (k, size + 1), whose solution is a first guess at the unknowns.
        is_off: Whether the unknowns explain most of some joint's miss. If not, the guess is zero:
            one that is fitted to noise would only mislead inverse KKT.
    """

    def __init__(self, model: Model, segment: Segment, steps: Steps, knots: Knots) -> None:
        n, length, zero = model.arm.dof, segment.length, np.zeros(model.size)
        motion, rows = mean_motion(steps), segment.completed
        defects = steps.following - rows[1:, : 2 * n]
        motion[:, 2 * n :] -= defects[:, n:] / segment.step
        slopes = np.zeros((length, 2 * n, model.size + 1))
        slopes[:, n:, : model.dynamic] = model.torque_slopes(zero, motion, knots)[..., :-1]
        slopes[:, n:, model.blocks["torque_offset"]] = np.diag(model.units("torque_offset"))
        rates = np.diff(rows[:, n:], axis=0) / min(segment.step, _LONGEST_ROW)
        for kind, unit in enumerate(model.units("lag")[:2]):
            own = slice(kind * n, (kind + 1) * n)
            slopes[:, own, model.blocks["lag"].start + kind] = unit * rates[:, own]
        slopes[:, :n, -1] = defects[:, :n] / segment.step
        needed = -np.linalg.solve(steps.jacobian[:, n:, 2 * n :], defects[:, n:, None])[..., 0]
        slopes[:, n:, -1] = needed + model.values(zero, "torque_offset")
        sensed = np.isfinite(segment.measured[:-1, n:]).all(axis=0)
        floor = _FINEST * np.linalg.norm(rows[:, n:].reshape(-1, 2, n), axis=(0, 2)).repeat(n)

        def over_misses(part: Array) -> Array:
            misses = np.linalg.norm(part[..., -1], axis=0) + floor + 1e-100
            return part * (sensed / misses)[:, None]

        self.bound = triangular_factor(over_misses(slopes)[..., :-1].reshape(-1, model.size))
        window = max(min(round(_WINDOW / segment.step), length // 8), 1)
        means = np.add.reduceat(slopes, np.arange(0, length, window)) / np.sqrt(window)
        relative = over_misses(means)[:, n:] * np.sqrt(len(means))
        # What a first fit leaves over tells how far to trust each joint in the second.
        first = model.guess(10 * relative.reshape(-1, model.size + 1))
        left = np.sqrt(np.mean((relative @ np.append(first, 1.0)) ** 2, axis=0))
        trusted = relative / np.clip(3 * left, 0.03, 3)[:, None]
        self.equations = triangular_factor(trusted.reshape(-1, model.size + 1))
        self.is_off = bool(np.any((left > 0) & (left < _MOSTLY_NOISE)))
        self.equations[:, -1] *= self.is_off
