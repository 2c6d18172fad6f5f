"""The actor: μ = g·d + (1 − g)·D + (I + C·M⁻¹)⁻¹·(g·(near − K·e) + (1 − g)·(f·far − S·e)).

The drift D is the torque that leaves the error unaccelerated, and the remainder d is its part
beyond the linear one. Cancelling them is wasteful, and the trained terms take back what is not
needed. g falls from 1 to 0 as the error grows, and so leads from the schedule's K and C to the
spring's S and C. Nothing but K·e is linear in e, so training cannot spoil the optimal gain at
small errors. On one or two joints there is no spring, and d, K and C serve at every error.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from adp_controller.law import Target
from adp_controller.rollout.design import Design
from adp_controller.rollout.network import Network
from adp_controller.rollout.polynomial import Polynomial, blocks
from adp_controller.rollout.sampling import FEW_JOINTS
from adp_controller.rollout.schedule import Schedule
from adp_controller.rollout.spring import Spring
from arm_core.arrays import Array
from arm_core.model import batch

NEAR = 0.2  # the root mean square error, as a share of the working range, at which g = 1/e
NEGLIGIBLE = 1e-6  # a share g or 1 − g whose terms are not worked out


class Region(NamedTuple):
    """Bounds on |e|, (2n,) each: the policy takes over within `entry` and gives up past `exit`."""

    entry: Array
    exit: Array


def nearness(distance: Any) -> Any:
    """g, for one distance or for an array of them."""
    return math.e ** -(distance * distance)


def far_inputs(modes: Array, q: Array, error: Array, loads: tuple[Array, ...]) -> Array:
    """What the network sees. `loads` are u_d + D, D, d, the optimal gain times e, and M·e_v."""
    return np.concatenate((modes, np.sin(q), np.cos(q), error, *loads), axis=-1)


class Decision(NamedTuple):
    """What the policy did, with a row for each rollout.

    Attributes:
        feedback: μ, before any limit.
        trained: g·near + (1 − g)·f·far.
        mass, damping: M and C.
        inputs: The network's.
    """

    feedback: Array
    trained: Array
    mass: Array
    damping: Array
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
        top_speed: The `speed` at which the far terms have faded to half, for lack of lessons.
    """

    design: Design
    schedule: Schedule
    box: Array
    modes: Array
    near: Polynomial
    far: Network
    top_speed: float = math.inf

    @classmethod
    def untrained(
        cls, design: Design, schedule: Schedule, box: Array, modes: Array | None = None
    ) -> "Policy":
        """Time-varying LQR near the reference, and any spring far from it."""
        modes = np.ones((len(schedule.gain), 1)) if modes is None else modes
        n, count = design.arm.dof, modes.shape[1]
        silent = Network([np.zeros((count + 9 * n, n))] * 2)
        return cls(design, schedule, box, modes, Polynomial.zero(n, count), silent)

    @cached_property
    def _metric(self) -> Array:
        return 1 / (len(self.box) * (NEAR * self.box) ** 2)

    @cached_property
    def spring(self) -> Spring | None:
        """What the far terms add to. Few joints need none, and are more precise without."""
        needed = self.design.arm.dof > FEW_JOINTS
        return Spring.of(self.schedule, self.design.lag) if needed else None

    def distance(self, error: Array) -> Array:
        """The s of g = exp(−s²): the mean square of the error, in units of `NEAR`."""
        result: Array = (error * error).dot(self._metric)
        return result

    @cached_property
    def _speed_metric(self) -> Array:
        return np.repeat([0, 1], self.design.arm.dof) / self.box**2

    def speed(self, error: Array) -> Any:
        """The length of e_v, in units of the working range."""
        return (error * error).dot(self._speed_metric) ** 0.5

    def familiarity(self, error: Array) -> Any:
        """f, which falls from 1 to 0 around `top_speed` and leaves the spring to slow the arm."""
        return 1 / (1 + ((error * error).dot(self._speed_metric) / self.top_speed**2) ** 3)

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

    def near_torque(self, modes: Array, error: Array, remainder: Array) -> Array:
        """g·near, for rows of states."""
        near, torque = nearness(self.distance(error)), np.zeros_like(remainder)
        close = np.flatnonzero(near > NEGLIGIBLE)
        for rows in blocks(len(close)):
            some = close[rows]
            shares = near[some, None] * modes[some]
            torque[some] = self.near.torque(shares, error[some], remainder[some])
        return torque

    def decide(self, centres: Array, target: Target, error: Array) -> Decision:
        """The feedback of many ticks, each centred on its own time."""
        arm, n = self.design.arm, self.design.arm.dof
        linear_parts, damping, modes = self.look_up(centres)
        linear = apply(linear_parts, error)
        q, v = target.position + error[:, :n], target.velocity + error[:, n:]
        needed = batch.torques(arm, q, v, target.acceleration)
        drift = needed - target.torque
        remainder = drift - linear[:, :n]
        mass = batch.mass_matrices(arm, q)
        loads = needed, drift, remainder, linear[:, 2 * n :], apply(mass, error[:, n:])
        inputs = far_inputs(modes, q, error, loads)
        near = nearness(self.distance(error)[:, None])
        trained = (1 - near) * self.familiarity(error)[:, None] * self.far.torque(inputs)
        trained += self.near_torque(modes, error, remainder)
        base, cancelled = linear[:, n : 2 * n], remainder
        if spring := self.spring:
            base = near * base - (1 - near) * error.dot(spring.gain.T)
            damping = spring.damping + near[..., None] * (damping - spring.damping)
            cancelled = drift - near * linear[:, :n]
        softened = mass @ np.linalg.solve(mass + damping, (trained + base)[..., None])
        feedback = cancelled + softened[..., 0]
        return Decision(feedback, trained, mass, damping, modes, error, remainder, inputs)


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its own vector."""
    result: Array = np.einsum("...ij,...j->...i", matrices, vectors)
    return result
