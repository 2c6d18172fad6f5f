"""The paper's two algorithms, in which each agent knows only its own equations R_i·w = 0.

With the first weight fixed to 1 they read A_i·x = b_i, where x is the other weights.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import ClassVar

import numpy as np

from arm_core.arrays import Array
from arm_core.model.task import Task
from ioc_agents.constraint import constraint
from ioc_agents.estimator import Estimate, judge_equations, looks_exact
from ioc_agents.estimator.verdict import EXACT
from ioc_agents.graph import Graph
from ioc_agents.protocols.base import Content, Drop, SegmentProtocol
from ioc_agents.segments import Segment

STILL = 1e-13  # the relative change in a round under which an agent has stopped
SILENCE = 500  # rounds after which a silent neighbour counts as gone
GAIN = 1000.0  # c, for segments whose R has a norm of 1


class LinearProtocol(SegmentProtocol):
    """Iterates on two columns: x, and a probe that solves A_i·x = 0 from an arbitrary start.

    The probe ends at zero just when the stacked R has rank r − 1, so the agents test
    identifiability without pooling their equations. Two hop counts travel with the state: to the
    nearest agent that still moves, and to the nearest whose equations do not hold.

    Attributes:
        layers: How many (r − 1, 2) arrays make up the state. The first is the solution.
    """

    period = 0.002
    layers: ClassVar[int]

    def __init__(self, task: Task, graph: Graph, agent: int, memory: int) -> None:
        super().__init__(task, graph, agent, memory)
        unknowns = len(task.cost.names) - 1
        self._state = np.zeros((self.layers, unknowns, 2))
        self._state[0] = np.random.default_rng(agent).uniform(0.5, 1.5, (unknowns, 2))
        self._hops_to_movement = self._hops_to_misfit = 0.0
        self._constraints: dict[int, list[Array]] = {}
        self._exact: dict[int, bool] = {}
        self._live: list[int] = []
        self._heard: dict[int, tuple[int, Array]] = {}
        self._round = 0
        self._stack_equations()

    @abstractmethod
    def prepare(self, matrix: Array, right_side: Array) -> None:
        """Take new equations: A_i, and the columns [b_i, 0]."""

    @abstractmethod
    def update(self, state: Array, neighbours: list[Array]) -> Array:
        """The next state, from this agent's and its neighbours' latest."""

    def add(self, key: int, segments: Sequence[Segment], live: bool) -> None:
        blocks = [constraint(self.task, segment) for segment in segments]
        if live and key not in self.own:
            self._live.append(key)
        self.own[key] = segments
        self._constraints[key] = [block / np.linalg.norm(block) for block in blocks if len(block)]
        self._exact[key] = all(looks_exact(self.task, segment) for segment in segments)
        if len(self._live) > self.memory:
            oldest = self._live.pop(0)
            del self.own[oldest], self._constraints[oldest], self._exact[oldest]
        self._stack_equations()

    def receive(self, sender: int, content: Content) -> Drop | None:
        if len(content.values) != self._state.size + 2:
            return Drop.WRONG_SIZE
        self._heard[sender] = self._round, content.values
        if content.values[-2] + 1 < self._hops_to_movement:
            self._hops_to_movement = content.values[-2] + 1
        return None

    def step(self) -> Content:
        self._round += 1
        heard = [values for at, values in self._heard.values() if self._round - at <= SILENCE]
        neighbours = [values[:-2].reshape(self._state.shape) for values in heard]
        before, self._state = self._state, self.update(self._state, neighbours)
        size = 1 + np.abs(self._state[0]).max(initial=0)
        waiting = len(self._heard) < len(self.graph.neighbours[self.agent])
        moved = (waiting and self._round < SILENCE) or (
            np.abs(self._state[0] - before[0]).max(initial=0) > STILL * size
        )
        self._hops_to_movement = 0 if moved else self._one_further([v[-2] for v in heard])
        # Only the verdict of an agent that has stopped matters, so the others are spared the test.
        misfit = not moved and (
            not all(self._exact.values()) or self._error(neighbours) > EXACT * size
        )
        self._hops_to_misfit = 0 if misfit else self._one_further([v[-1] for v in heard])
        return Content(np.append(self._state, (self._hops_to_movement, self._hops_to_misfit)))

    def estimate(self) -> Estimate:
        solution, probe = self._state[0].T
        undetermined = np.append(False, np.abs(probe) > EXACT)
        exact = self._hops_to_misfit >= self._far
        weights = np.append(1.0, solution)
        found = judge_equations(self.task.cost.names, weights, undetermined, exact, self.settled)
        return replace(found, settled=self.settled)

    @property
    def settled(self) -> bool:
        return self._hops_to_movement >= self._far

    @property
    def _far(self) -> int:
        """More hops than any path has, whoever has left."""
        return self.graph.agents

    def _one_further(self, hops: list[float]) -> float:
        return min(min(hops, default=self._far) + 1, self._far)

    def _error(self, neighbours: list[Array]) -> float:
        """How far x is from the own equations, or from a neighbour's x."""
        solution = self._state[0, :, 0]
        gaps = [solution - other[0, :, 0] for other in neighbours]
        residual = self._equations @ np.append(1.0, solution)
        return float(np.abs(np.concatenate([residual, *gaps])).max(initial=0))

    def _stack_equations(self) -> None:
        none = np.empty((0, len(self.task.cost.names)))
        self._equations = equations = np.vstack([none, *chain(*self._constraints.values())])
        self._hops_to_movement = 0
        self.prepare(equations[:, 1:], -equations[:, :1] * [1.0, 0.0])


class Projection(LinearProtocol):
    """x_i ← x_i − P_i·(x_i − mean of x_j over the agent and its neighbours).

    After Mou, Liu and Morse (2015). P_i projects onto the kernel of A_i, so x_i always solves the
    agent's own equations. The agents agree only if all their equations have a common solution,
    which takes exact data.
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


class LeastSquares(LinearProtocol):
    """Minimises Σ ‖A_i·x − b_i‖², with a multiplier z_i that enforces agreement.

    With primes for the next round, sums over the agent's d neighbours, and κ = 1/d:

        x_i' = x_i − κ·c·A_iᵀ(A_i·x_i' − b_i) − κ·Σ(x_i' − x_j) − κ·Σ(z_i' − z_j)
        z_i' = z_i + κ·Σ(x_i' − x_j)

    The step is implicit in the agent's own values, so the gain c sets only the speed.
    """

    layers = 2

    def prepare(self, matrix: Array, right_side: Array) -> None:
        self._curvatures, self._axes = np.linalg.eigh(GAIN * matrix.T @ matrix)
        self._matrix, self._right_side = matrix, right_side

    def update(self, state: Array, neighbours: list[Array]) -> Array:
        solution, multiplier = state
        degree = max(len(neighbours), 1)
        # Solved for the change in x, which keeps round-off in proportion to that change.
        gap, multiplier_gap = sum((state - other for other in neighbours), 0 * state) / degree
        gradient = GAIN * self._matrix.T @ (self._matrix @ solution - self._right_side)
        force = gradient / degree + 2 * gap + multiplier_gap
        stiffness = 3 + self._curvatures[:, None] / degree
        change = -self._axes @ (self._axes.T @ force / stiffness)
        return np.array([solution + change, multiplier + gap + change])
