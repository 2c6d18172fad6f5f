"""The paper's law, one tick at a time."""

import numpy as np

from adp_controller.law import CriticState, DivergenceError, Outlook, targets
from adp_controller.paper.actor_critic import PROBING_TIME, Weights, evaluate, probe, sampled_update
from adp_controller.rollout.problem import Design, curvature
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.references import Reference

# Signs of divergence. The paper's own run stays below half of each.
LARGEST_WEIGHT = 2000.0
LARGEST_ERROR = np.array([4.0, 4.0, 20.0, 20.0])


class PaperLaw:
    """Learns online, and probes for the first `PROBING_TIME` seconds of the reference's clock.

    Attributes:
        cost: Q and R, as one matrix over [e, μ].
        learning: Set to False to run the actor as it is, with no probe and no updates.
    """

    ready, limited = True, False

    def __init__(self, design: Design, reference: Reference) -> None:
        if design.arm.dof != 2:
            raise InputError(
                f"law: the paper's basis is for two joints, and this arm has {design.arm.dof}; "
                "use `law: rollout`"
            )
        self.design = design
        start = targets(design.arm, reference, np.zeros(1))
        self.cost = design.cost.weights.max() * curvature(design, start, np.zeros(1))[0]
        if np.linalg.matrix_rank(self.cost[4:, 4:]) < 2:
            raise InputError("cost: the paper's law needs a positive weight on each joint's torque")
        self.weights = Weights.initial()
        self.learning = self.probing = True
        self._feedback, self._bellman_error = np.zeros(2), 0.0

    def follow(self, reference: Reference) -> None:
        """Nothing changes: the reference is part of the critic's state."""

    def look_ahead(self, outlook: Outlook) -> None:
        """Keep the coming ticks."""
        self._outlook = outlook

    def expect(self, time: float, error: Array, at_once: bool) -> None:
        """Nothing: the law learns from each state, so it must wait for the real one."""

    def work(self, time: float) -> None:
        """There is nothing to do between ticks."""

    def torque(self, index: int, error: Array) -> Array:
        """u with the probe; then one step of learning. It raises in place of a runaway torque."""
        arm, target = self.design.arm, self._outlook.targets.row(index)
        centre = float(self._outlook.centres[index])
        self.probing = self.learning and 0 <= centre < PROBING_TIME
        excitation = probe(centre) if self.probing else 0.0
        if not (np.abs(error) < LARGEST_ERROR).all():
            raise _diverged(f"the tracking error has grown to {np.round(error, 1)}")
        # A held torque is closest to the continuous law if that is evaluated in the tick's middle.
        q, v = target.position + error[:2], target.velocity + error[2:]
        a = arm.acceleration(q, v, target.torque + self._feedback + excitation)
        ahead = error + self.design.tick / 2 * np.concatenate((error[2:], a - target.acceleration))
        evaluation = evaluate(arm, self.cost, self.weights, target, ahead)
        if not (np.abs(target.torque + evaluation.feedback) < self.design.bounds.torque).all():
            raise _diverged("the actor asks for more than the torque limit")
        weights = self.weights
        if self.learning:
            weights = sampled_update(weights, evaluation, self.design.tick)
        if not np.abs(weights.critic).max() < LARGEST_WEIGHT:
            raise _diverged(f"a critic weight has passed {LARGEST_WEIGHT:g}")
        self.weights, (self._feedback, _, self._bellman_error) = weights, evaluation
        return target.torque + self._feedback + excitation

    def critic_state(self) -> CriticState:
        """Ŵ_c, Ŵ_a and δ."""
        return CriticState("paper", *self.weights[:2], float(self._bellman_error))


def _diverged(sign: str) -> DivergenceError:
    return DivergenceError(
        f"the paper's law diverged: {sign}. It is tuned for `two_link_horizontal` and the paper's "
        "reference, cost and start; for anything else use `law: rollout`"
    )
