"""Where rollouts start."""

from typing import NamedTuple

import numpy as np

from adp_controller.rollout.schedule import Knots
from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.references import Reference

# Training and validation reach this multiple of the working range.
WIDEST = 1.25
# Arms with more joints get a smaller range, shorter steps and more training.
FEW_JOINTS = 2


class Starts(NamedTuple):
    """A time (N,) and an error (N, 2n) for each rollout."""

    time: Array
    error: Array


def working_range(arm: Arm, reference: Reference) -> Array:
    """The errors [e_q, e_v] that a policy is made for. They include a start from rest."""
    travel = np.where(arm.prismatic, 0.5, 1.3 if arm.dof <= FEW_JOINTS else 0.8)
    travel = np.minimum(travel, arm.upper_limit - arm.lower_limit)
    speed = np.abs(reference.at(reference.survey_times(200))[1]).max(axis=0)
    return np.concatenate([travel, np.maximum(speed, np.minimum(1.0, 2 * arm.velocity_limit))])


def draw_starts(random: np.random.Generator, knots: Knots, boxes: Array) -> Starts:
    """One start within each row of ±`boxes`, at times spread over the knots and often at 0."""
    count = len(boxes)
    span = min(knots.spacing * knots.intervals, knots.expiry)
    time = span * (random.permutation(count) + random.random(count)) / count
    time[random.random(count) < 0.1] = 0.0
    return Starts(time, boxes * random.uniform(-1, 1, boxes.shape))
