"""The small neural network of the actor's far terms, and its fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arm_core.arrays import Array

BATCH = 256
LEARNING_RATE = 3e-3
OUTLIER = 0.2  # the miss, as a share of a typical output, past which the loss is linear (Huber's)
WARM_UP = 50
DECAY = 0.1
# Steps between updates of the gradients' spread, and of its axes.
SPREAD_STEPS, AXES_STEPS = 4, 40


@dataclass(frozen=True, eq=False)
class Network:
    """Layers of smooth ramps z·(1 + tanh z), and a linear path past them.

    Attributes:
        weights: The linear path, the output layer, then each hidden layer's matrix and bias.
    """

    weights: list[Array]

    @cached_property
    def _hidden(self) -> list[tuple[Array, Array]]:
        return list(zip(self.weights[2::2], self.weights[3::2], strict=True))

    def _forward(self, inputs: Array) -> tuple[Array, list[Array], list[Array]]:
        """The output; the inputs and each hidden layer's values; and each one's tanh z."""
        values, gates = [inputs], []
        for matrix, bias in self._hidden:
            z = values[-1].dot(matrix) + bias
            gates.append(np.tanh(z))
            values.append(z + z * gates[-1])
        return inputs.dot(self.weights[0]) + values[-1].dot(self.weights[1]), values, gates

    def torque(self, inputs: Array) -> Array:
        """The output, for one state or for rows."""
        return self._forward(inputs)[0]

    def gradients(self, inputs: Array, wanted: Array) -> list[Array]:
        """∂loss/∂weights, summed over the rows."""
        output, values, gates = self._forward(inputs)
        pull = (output - wanted).clip(-OUTLIER, OUTLIER)
        gradients = [inputs.T @ pull, values[-1].T @ pull]
        following = self.weights[1]
        for depth in range(len(gates), 0, -1):
            gate = gates[depth - 1]
            pull = (pull @ following.T) * (1 + gate + values[depth] * (1 - gate))
            gradients[2:2] = values[depth - 1].T @ pull, pull.sum(axis=0)
            following = self.weights[2 * depth]
        return gradients


class Learner:
    """Trains a network in single precision, on standardised values.

    Args:
        inputs: Typical rows, which set each input's scale.
        output_scale: (n, n); a unit output times this is a typical torque.
    """

    def __init__(
        self, inputs: Array, output_scale: Array, widths: list[int], random: np.random.Generator
    ) -> None:
        self._random, self._output_scale = random, output_scale
        size = np.sqrt((inputs**2).mean(axis=0))
        self._input_scale = 1 / np.where(size > 1e-7, size, np.inf)
        sizes, n = [inputs.shape[1], *widths], len(output_scale)
        weights: list[Any] = [np.zeros((sizes[0], n)), np.zeros((sizes[-1], n))]
        for before, after in zip(sizes, widths, strict=False):
            weights += [random.normal(0, before**-0.5, (before, after)), np.zeros(after)]
        self._network = Network([part.astype(np.float32) for part in weights])
        self._descents = [Descent(part) for part in self._network.weights]

    def learn(self, inputs: Array, wanted: Array, importance: Array, paces: Array) -> Network:
        """Take a step at each of `paces` times the learning rate, and return the result."""
        inputs = (inputs * self._input_scale).astype(np.float32)
        wanted = (wanted @ np.linalg.inv(self._output_scale)).astype(np.float32)
        batches = self._random.choice(
            len(inputs), (len(paces), BATCH), p=importance / importance.sum()
        )
        for rows, pace in zip(batches, paces.tolist(), strict=True):
            gradients = self._network.gradients(inputs[rows], wanted[rows])
            for descent, gradient in zip(self._descents, gradients, strict=True):
                descent.step(gradient, LEARNING_RATE * pace)
        direct, output, first, *others = (w.astype(float) for w in self._network.weights)
        scale = self._input_scale[:, None]
        outer = (scale * direct @ self._output_scale, output @ self._output_scale)
        return Network([*outer, scale * first, *others])


class Descent:
    """Moves one matrix or vector of weights, in place, by SOAP (Vyas et al., 2024).

    That is Adam along the principal axes of the gradients. The inputs are strongly correlated, and
    on them it leaves half of plain Adam's miss.
    """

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
