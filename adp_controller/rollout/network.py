"""The trained terms for large errors: a small neural network, whose hidden units are bounded."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from arm_model.arrays import Array

BATCH = 256
LEARNING_RATE = 1e-2


@dataclass(frozen=True, eq=False)
class Network:
    """Layers of tanh units, and a linear path past them.

    Attributes:
        weights: The linear path, the output layer, then each hidden layer's matrix and bias.
    """

    weights: list[Array]

    @cached_property
    def _hidden(self) -> list[tuple[Array, Array]]:
        return list(zip(self.weights[2::2], self.weights[3::2], strict=True))

    def layers(self, inputs: Array) -> list[Array]:
        """The inputs, each hidden layer's values, and the output; for one state or for rows."""
        values = [inputs]
        for matrix, bias in self._hidden:
            values.append(np.tanh(values[-1].dot(matrix) + bias))
        return [*values, inputs.dot(self.weights[0]) + values[-1].dot(self.weights[1])]

    def torque(self, inputs: Array) -> Array:
        """The output."""
        return self.layers(inputs)[-1]

    def gradients(self, layers: list[Array], pull: Array) -> list[Array]:
        """∂loss/∂weights, given rows of `layers` and of ∂loss/∂output."""
        gradients = [layers[0].T @ pull, layers[-2].T @ pull]
        following = self.weights[1]
        for depth in range(len(layers) - 2, 0, -1):
            pull = (pull @ following.T) * (1 - layers[depth] ** 2)
            gradients[2:2] = layers[depth - 1].T @ pull, pull.sum(axis=0)
            following = self.weights[2 * depth]
        return gradients


class Learner:
    """Trains a network with Adam, in single precision and on standardised values.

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
        weights = [np.zeros((sizes[0], n)), np.zeros((sizes[-1], n))]
        for before, after in zip(sizes, widths, strict=False):
            weights += [random.normal(0, before**-0.5, (before, after)), np.zeros(after)]
        # All weights are views into one vector, so that a step of Adam is a few operations.
        self._vector = np.concatenate(weights, axis=None).astype(np.float32)
        parts: list[Any] = np.split(self._vector, np.cumsum([w.size for w in weights])[:-1])
        self._network = Network([p.reshape(w.shape) for p, w in zip(parts, weights, strict=True)])
        self._mean, self._square = np.zeros((2, len(self._vector)), np.float32)
        self._steps = 0

    def learn(self, inputs: Array, wanted: Array, importance: Array, paces: Array) -> Network:
        """Take a step at each of `paces` times the learning rate, and return the result."""
        inputs = (inputs * self._input_scale).astype(np.float32)
        wanted = (wanted @ np.linalg.inv(self._output_scale)).astype(np.float32)
        batches = self._random.choice(
            len(inputs), (len(paces), BATCH), p=importance / importance.sum()
        )
        for rows, pace in zip(batches, paces.tolist(), strict=True):
            layers = self._network.layers(inputs[rows])
            miss = (layers[-1] - wanted[rows]).clip(-1, 1)  # Huber's loss
            gradient = np.concatenate(self._network.gradients(layers, miss), axis=None)
            self._steps += 1
            self._mean += 0.1 * (gradient - self._mean)
            self._square += 0.01 * (gradient * gradient - self._square)
            rate = LEARNING_RATE * pace * min(self._steps / 50, 1) * (1 - 0.99**self._steps) ** 0.5
            self._vector -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
        direct, output, first, *others = (w.astype(float) for w in self._network.weights)
        scale = self._input_scale[:, None]
        outer = (scale * direct @ self._output_scale, output @ self._output_scale)
        return Network([*outer, scale * first, *others])
