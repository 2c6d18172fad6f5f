"""The actor: μ = d + (I + C·M⁻¹)⁻¹·(−K·e + g·near + (1 − g)·far).

K and C come from the schedule. The remainder d is what the inverse dynamics add beyond their
linear part: cancelling it is stable but wasteful, and the trained terms take back what is not
needed. g falls from 1 to 0 as the error grows. Nothing but K·e is linear in e, so training cannot
spoil the optimal gain at small errors.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from adp_controller.law import Target
from adp_controller.rollout.design import Design
from adp_controller.rollout.network import Network
from adp_controller.rollout.polynomial import Polynomial
from adp_controller.rollout.schedule import Schedule
from arm_model import batch
from arm_model.arrays import Array

NEAR = 0.2  # the root mean square error, as a share of the working range, at which g = 1/e


class Region(NamedTuple):
    """Bounds on |e|, (2n,) each: the policy takes over within `entry` and gives up past `exit`."""

    entry: Array
    exit: Array


def nearness(distance: Any) -> Any:
    """g, for one distance or for an array of them."""
    return math.e ** -(distance * distance)


def far_inputs(modes: Array, q: Array, error: Array, remainder: Array, linear: Array) -> Array:
    """What the network sees; `linear` is the optimal gain times the error."""
    return np.concatenate((modes, np.sin(q), np.cos(q), error, remainder, linear), axis=-1)


class Decision(NamedTuple):
    """What the policy did, with a row for each rollout.

    Attributes:
        feedback: μ, before any limit.
        trained: g·near + (1 − g)·far.
        softening: I + C·M⁻¹.
        inputs: The network's.
    """

    feedback: Array
    trained: Array
    softening: Array
    modes: Array
    error: Array
    remainder: Array
    inputs: Array


@dataclass(frozen=True, eq=False)
class Policy:
    """A schedule with trained terms.

    Attributes:
        box: The working range of the error, (2n,).
        modes: ψ, (knots, k).
    """

    design: Design
    schedule: Schedule
    box: Array
    modes: Array
    near: Polynomial
    far: Network

    @classmethod
    def untrained(
        cls, design: Design, schedule: Schedule, box: Array, modes: Array | None = None
    ) -> "Policy":
        """Time-varying LQR with the remainder cancelled."""
        modes = np.ones((len(schedule.gain), 1)) if modes is None else modes
        n, count = design.arm.dof, modes.shape[1]
        silent = Network([np.zeros((count + 6 * n, n))] * 2)
        return cls(design, schedule, box, modes, Polynomial.zero(n, count), silent)

    @cached_property
    def _metric(self) -> Array:
        return 1 / (len(self.box) * (NEAR * self.box) ** 2)

    def distance(self, error: Array) -> Array:
        """The s of g = exp(−s²): the mean square of the error, in units of `NEAR`."""
        result: Array = (error * error).dot(self._metric)
        return result

    @cached_property
    def _table(self) -> Array:
        schedule = self.schedule
        linear_parts = np.hstack([schedule.slope, -schedule.gain, schedule.optimal])
        tables = (linear_parts, schedule.damping, self.modes)
        return np.hstack([table.reshape(len(table), -1) for table in tables])

    def look_up(self, centres: Array) -> tuple[Array, Array, Array]:
        """At each time: the schedule's slope, −K and optimal gain, stacked (3n, 2n); C; and ψ."""
        rows, n = self.schedule.knots.rows(self._table, centres), self.design.arm.dof
        linear_parts, damping = rows[:, : 6 * n * n], rows[:, 6 * n * n : 7 * n * n]
        return (
            linear_parts.reshape(-1, 3 * n, 2 * n),
            damping.reshape(-1, n, n),
            rows[:, 7 * n * n :],
        )

    def decide(self, centres: Array, target: Target, error: Array) -> Decision:
        """The feedback of many ticks, each centred on its own time."""
        arm, n = self.design.arm, self.design.arm.dof
        linear_parts, damping, modes = self.look_up(centres)
        linear = apply(linear_parts, error)
        q, v = target.position + error[:, :n], target.velocity + error[:, n:]
        remainder = batch.torques(arm, q, v, target.acceleration) - target.torque - linear[:, :n]
        near = nearness(self.distance(error)[:, None])
        inputs = far_inputs(modes, q, error, remainder, linear[:, 2 * n :])
        trained = self.near.torque(near * modes, error, remainder)
        trained += (1 - near) * self.far.torque(inputs)
        softening = np.eye(n) + damping @ np.linalg.inv([arm.mass_matrix(pose) for pose in q])
        softened = np.linalg.solve(softening, (trained + linear[:, n : 2 * n])[..., None])[..., 0]
        return Decision(remainder + softened, trained, softening, modes, error, remainder, inputs)


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its own vector."""
    result: Array = np.einsum("...ij,...j->...i", matrices, vectors)
    return result
