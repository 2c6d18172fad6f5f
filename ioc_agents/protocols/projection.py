"""The paper's first algorithm: consensus by projection, after Mou, Liu and Morse (2015)."""

import numpy as np

from arm_core.arrays import Array
from ioc_agents.protocols.linear import LinearProtocol


class Projection(LinearProtocol):
    """x_i ← x_i − P_i·(x_i − mean of x_j over the agent and its neighbours).

    P_i projects onto the kernel of A_i, so x_i always solves the agent's own equations. The agents
    agree only if all their equations have a common solution, which takes exact data.
    """

    layers = 1

    def prepare(self, matrix: Array, right_side: Array) -> None:
        inverse = np.linalg.pinv(matrix, 1e-10)
        self._own_solution = inverse @ right_side
        self._kernel_projector = np.eye(len(inverse)) - inverse @ matrix

    def update(self, state: Array, neighbours: list[Array]) -> Array:
        # The same step, in a form that round-off cannot carry away from the own equations.
        mean = sum(neighbours, state) / (len(neighbours) + 1)
        return self._own_solution + self._kernel_projector @ mean
