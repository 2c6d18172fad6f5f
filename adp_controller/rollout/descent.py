"""Gradient steps by SOAP (Vyas et al., 2024): Adam, along the principal axes of the gradients.

A network's inputs are strongly correlated, and on them it leaves half of plain Adam's miss.
"""

import numpy as np

from arm_core.arrays import Array

WARM_UP = 50
DECAY = 0.1
# Steps between updates of the gradients' spread, and of its axes.
SPREAD_STEPS, AXES_STEPS = 4, 40


class Descent:
    """Moves one matrix or vector of weights, in place."""

    def __init__(self, weights: Array) -> None:
        self._weights = np.atleast_2d(weights)
        self._mean, self._square = np.zeros((2, *self._weights.shape), weights.dtype)
        self._spreads = [np.zeros((size, size), weights.dtype) for size in self._weights.shape]
        self._steps = 0

    def step(self, gradient: Array, rate: float) -> None:
        """Change each weight by about `rate` at most."""
        gradient = gradient.reshape(self._weights.shape)
        if self._steps % SPREAD_STEPS == 0:
            for spread, side in zip(self._spreads, (gradient, gradient.T), strict=True):
                spread += 0.05 * (side @ side.T - spread)
        if self._steps % AXES_STEPS == 0:
            self._axes = [np.linalg.eigh(spread)[1] for spread in self._spreads]
        self._steps += 1
        left, right = self._axes
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * ((left.T @ gradient @ right) ** 2 - self._square)
        direction = left.T @ self._mean @ right / (np.sqrt(self._square) + 1e-8)
        rate *= min(self._steps / WARM_UP, 1) * (1 - 0.99**self._steps) ** 0.5
        self._weights -= rate * (left @ direction @ right.T + DECAY * self._weights)
