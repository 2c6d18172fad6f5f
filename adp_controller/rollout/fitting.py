"""Policy improvement: least squares in information form, which forgets older rounds."""

import numpy as np
import scipy.linalg

from adp_controller.rollout.basis import choose_terms
from adp_controller.rollout.policy import Decision, Policy, apply
from arm_model.arrays import Array

FORGETTING = 0.6
RIDGE = 1e-4


class Fit:
    """Fits the weights W so that the actor gives the torques that were found to be better."""

    def __init__(self, policy: Policy) -> None:
        self._shape = policy.weights.shape
        self._terms = choose_terms(policy.design.arm.dof, len(policy.weights))
        size = len(self._terms[0])
        self._information = np.zeros((size, size))
        self._moments = np.zeros((size, policy.design.arm.dof))

    def forget(self) -> None:
        """Start a round."""
        self._information *= FORGETTING
        self._moments *= FORGETTING

    def add(self, decision: Decision, better: Array, importance: Array) -> None:
        """Take in a row for each sample: what the policy did, and the μ that it should have."""
        mode, signal, factor = self._terms
        root = np.sqrt(importance)
        terms = (root * decision.modes.T)[mode] * decision.signals.T[signal]
        terms *= decision.factors.T[factor]
        wanted = apply(decision.softening, better) - decision.linear
        self._information += terms @ terms.T
        self._moments += terms @ (root[:, None] * wanted)

    def weights(self) -> Array:
        """The best W so far."""
        mode, signal, factor = self._terms
        scale = np.sqrt(np.diag(self._information))[:, None]
        # A term that stays at rounding error, like the remainder of a linear arm, gets no weight.
        scale = np.maximum(scale, 1e-3 * np.median(scale) + 1e-12)
        scaled = self._information / (scale * scale.T) + np.diag(RIDGE * (1.0 + mode))
        solution = scipy.linalg.cho_solve(scipy.linalg.cho_factor(scaled), self._moments / scale)
        weights = np.zeros(self._shape)
        weights[mode, :, signal, factor] = solution / scale
        return weights
