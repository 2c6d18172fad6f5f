"""The actor: μ = M·(M + τ·K_v)⁻¹·(−K·e + Σ ψ_k·W_k[z, b]).

K is the schedule's gain. Each trained term is the product of a mode ψ_k(t) of the reference, an
entry of z = [e, d] and an entry of b = [1, sin e_q, 1 − cos e_q, tanh(e_v / 2)]. The remainder d is
what the inverse dynamics add beyond their linear part. No term is linear in e, so training cannot
spoil the optimal gain at small errors.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adp_controller.law import Target
from adp_controller.rollout.design import Design
from adp_controller.rollout.schedule import Schedule
from arm_model import batch
from arm_model.arrays import Array


class Region(NamedTuple):
    """Bounds on |e|, (2n,) each: the policy takes over within `entry` and gives up past `exit`."""

    entry: Array
    exit: Array


def factors(error: Array) -> Array:
    """b, for one error or for rows of them."""
    n = error.shape[-1] // 2
    angle = error[..., :n]
    result = np.empty((*error.shape[:-1], 3 * n + 1))
    result[..., 0] = 1.0
    result[..., 1 : n + 1] = np.sin(angle)
    result[..., n + 1 : 2 * n + 1] = 1.0 - np.cos(angle)
    result[..., 2 * n + 1 :] = np.tanh(0.5 * error[..., n:])
    return result


class Decision(NamedTuple):
    """What the policy did, with a row for each rollout.

    Attributes:
        feedback: μ, before any limit.
        modes, signals, factors: ψ, z and b.
        linear: −K·e.
        softening: M·(M + τ·K_v)⁻¹ is the inverse of this.
    """

    feedback: Array
    modes: Array
    signals: Array
    factors: Array
    linear: Array
    softening: Array


@dataclass(frozen=True, eq=False)
class Policy:
    """A schedule with trained terms.

    Attributes:
        modes: ψ, (knots, k).
        weights: W, (k, n, 3n, 3n + 1).
    """

    design: Design
    schedule: Schedule
    modes: Array
    weights: Array

    @classmethod
    def untrained(cls, design: Design, schedule: Schedule, modes: Array | None = None) -> "Policy":
        """Time-varying LQR."""
        n = design.arm.dof
        modes = np.ones((len(schedule.gain), 1)) if modes is None else modes
        return cls(design, schedule, modes, np.zeros((modes.shape[1], n, 3 * n, 3 * n + 1)))

    def with_weights(self, weights: Array) -> "Policy":
        """The same with other trained weights."""
        return replace(self, weights=weights)

    def decide(self, centres: Array, target: Target, error: Array) -> Decision:
        """The feedback of many ticks, each centred on its own time."""
        arm, n, knots = self.design.arm, self.design.arm.dof, self.schedule.knots
        q, v = target.position + error[:, :n], target.velocity + error[:, n:]
        gain, modes = knots.rows(self.schedule.gain, centres), knots.rows(self.modes, centres)
        remainder = batch.torques(arm, q, v, target.acceleration) - target.torque
        remainder -= apply(knots.rows(self.schedule.slope, centres), error)
        signals, bounded = np.hstack([error, remainder]), factors(error)
        products = (signals[:, :, None] * bounded[:, None]).reshape(len(q), -1)
        by_mode = products @ self.weights.reshape(-1, products.shape[1]).T
        trained = (modes[:, None] @ by_mode.reshape(len(q), -1, n))[:, 0]
        linear = -apply(gain, error)
        mobility = np.linalg.inv([arm.mass_matrix(pose) for pose in q])
        softening = np.eye(n) + self.design.lag * gain[..., n:] @ mobility
        feedback = np.linalg.solve(softening, (linear + trained)[..., None])[..., 0]
        return Decision(feedback, modes, signals, bounded, linear, softening)


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix times its own vector."""
    result: Array = np.einsum("...ij,...j->...i", matrices, vectors)
    return result
