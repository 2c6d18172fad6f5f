"""What the controller tells a feedback law and asks of it, and what stands in for it."""

from typing import NamedTuple, Protocol

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import ArmLearningError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.references import Reference, Samples

OUTLOOK_TICKS = 128
APPROACH_RATE, LEAST_DAMPING = 4.0, 16.0  # computed torque's λ and k, in 1/s


class Target(NamedTuple):
    """The reference in the middle of a tick, where a held torque matches it best.

    `torque` is u_d, the torque that follows it exactly. In batches, every field has a row for
    each rollout.
    """

    position: Array
    velocity: Array
    acceleration: Array
    torque: Array

    def row(self, index: int) -> "Target":
        """One of a batch."""
        q, v, a, u = self
        return Target(q[index], v[index], a[index], u[index])


def targets(arm: Arm, reference: Reference, times: Array) -> Target:
    """The reference and its torque at many times."""
    q, v, a = reference.at(times)
    return Target(q, v, a, batch.torques(arm, q, v, a))


class Outlook:
    """The reference over `count` ticks from `start` on. Together they cost far less than singly.

    Attributes:
        times, centres: (count,) the start and the middle of each tick.
        states: (count, 2n) the reference's [q_d, v_d] at the starts.
        targets: The reference in the middles.
    """

    def __init__(
        self, arm: Arm, path: Reference, start: float, period: float, count: int = OUTLOOK_TICKS
    ) -> None:
        self.start, self.period, self.count = start, period, count
        self.times = start + period * np.arange(count)
        self.centres = self.times + period / 2
        self.targets = targets(arm, path, self.centres)
        self._samples = q, v, a = path.at(self.times)
        self.states, self._rates = np.hstack([q, v]), np.hstack([v, a])

    def nearest(self, time: float) -> int | None:
        """The index of the tick that starts nearest to `time`, if it is among these."""
        index = round((time - self.start) / self.period)
        return index if 0 <= index < self.count else None

    def state(self, index: int, time: float) -> Array:
        """[q_d, v_d] at a time near that tick's start."""
        late = time - self.start - index * self.period
        state: Array = self.states[index]
        return state if -1e-9 < late < 1e-9 else state + late * self._rates[index]

    def at(self, index: int, time: float) -> Samples:
        """q_d, v_d and a_d there."""
        state, acceleration = self.state(index, time), self._samples[2][index]
        return state[: len(acceleration)], state[len(acceleration) :], acceleration


class CriticState(NamedTuple):
    """The fields of msg/CriticState.msg."""

    law: str
    critic_weights: Array
    actor_weights: Array
    bellman_error: float


class DivergenceError(ArmLearningError):
    """A law that learns online has run away."""


class Law(Protocol):
    """Turns the error e = [q − q_d, v − v_d] into the torque u = u_d + μ.

    Attributes:
        ready: False while it still works out its gains for a new reference.
        probing: Whether μ holds a signal that serves the learning and not the cost.
        limited: Whether a limit of the arm shaped the last μ.
    """

    ready: bool
    probing: bool
    limited: bool

    def follow(self, reference: Reference) -> None:
        """Serve this reference from now on."""

    def look_ahead(self, outlook: Outlook) -> None:
        """Do all that needs no state for the coming ticks."""

    def expect(self, time: float, error: Array, at_once: bool) -> None:
        """Get ready for this error at this time: `at_once`, or else in slices of `work`."""

    def work(self, time: float) -> None:
        """Do a short part of any longer computation. It is called once for each tick."""

    def torque(self, index: int, error: Array) -> Array | None:
        """u for one of the coming ticks, or None where the law is not to be trusted."""

    def critic_state(self) -> CriticState:
        """The weights, and the Bellman error of the last tick."""


class ComputedTorque:
    """What stands in for a law: stable from any error, and optimal at none.

    u = ID(q, v, a_d + k·(w − e_v)), where w = −λ·e_q is the speed at which the error closes.
    w is bounded, so that a large error is closed at half of the joint's speed limit at most. k is
    higher for light joints, where the friction that the model lacks would otherwise win.
    """

    def __init__(self, arm: Arm, pose: Array, tick: float, torque_limit: Array) -> None:
        self.arm = arm
        self.torque_limit = torque_limit
        motor = np.where(np.isfinite(torque_limit), torque_limit, 0.0)
        matched = 0.05 * motor / np.diag(arm.mass_matrix(pose))
        self._damping = np.minimum(np.maximum(matched, LEAST_DAMPING), 0.15 / tick)
        self._rate = np.minimum(APPROACH_RATE, self._damping / 4)
        self._speed = np.minimum(arm.velocity_limit / 2, np.where(arm.prismatic, 0.5, 2.0))

    def torque(self, target: Target, error: Array) -> Array:
        """u, for the error [e_q, e_v]."""
        arm, n = self.arm, self.arm.dof
        q, v = target.position + error[:n], target.velocity + error[n:]
        closing = np.minimum(np.maximum(-self._rate * error[:n], -self._speed), self._speed)
        drift = arm.inverse_dynamics(q, v, target.acceleration)
        push = arm.mass_matrix(q).dot(self._damping * (closing - error[n:]))
        # Clipping one joint would throw the others off, so the whole push is scaled instead.
        room = self.torque_limit - np.sign(push) * drift
        share = min((room / (np.abs(push) + 1e-12)).tolist())
        return drift + min(max(share, 0.05), 1.0) * push
