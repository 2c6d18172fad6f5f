"""What the controller asks of a feedback law."""

from typing import NamedTuple, Protocol

from arm_core.arrays import Array
from arm_core.errors import ArmLearningError
from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.references import Reference


class Target(NamedTuple):
    """The reference in the middle of a tick, where a held torque matches it best.

    `torque` is u_d, the torque that follows it exactly. In batches, every field has a row for
    each rollout.
    """

    position: Array
    velocity: Array
    acceleration: Array
    torque: Array


def targets(arm: Arm, reference: Reference, times: Array) -> Target:
    """The reference and its torque at many times."""
    q, v, a = reference.at(times)
    return Target(q, v, a, batch.torques(arm, q, v, a))


class CriticState(NamedTuple):
    """The fields of msg/CriticState.msg."""

    law: str
    critic_weights: Array
    actor_weights: Array
    bellman_error: float


class DivergenceError(ArmLearningError):
    """A law that learns online has run away."""


class Law(Protocol):
    """Turns the error e = [q − q_d, v − v_d] into the feedback torque μ = u − u_d.

    Attributes:
        ready: False while it still works out its gains for a new reference.
        probing: Whether μ holds a signal that serves the learning and not the cost.
    """

    ready: bool
    probing: bool

    def follow(self, reference: Reference) -> None:
        """Serve this reference from now on."""

    def look_ahead(self, centres: Array, targets: list[Target]) -> None:
        """Do all that needs no state for the coming ticks, which are centred on these times."""

    def work(self, time: float) -> None:
        """Do one short slice of any longer computation. It is called once for each tick."""

    def anticipate(self, index: int, error: Array) -> None:
        """Do ahead what makes `feedback` quicker, given that its error will be close to this."""

    def feedback(self, index: int, error: Array) -> Array | None:
        """μ for one of the coming ticks, or None where the law is not to be trusted."""

    def critic_state(self) -> CriticState:
        """The weights, and the Bellman error of the last tick."""
