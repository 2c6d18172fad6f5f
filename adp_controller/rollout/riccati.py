"""The Riccati equation of a linear arm whose torque is held over a tick. All of it is batched."""

from typing import NamedTuple

import numpy as np

from adp_controller.rollout.problem import Job
from arm_core.arrays import Array


def transposed(matrices: Array) -> Array:
    """Each matrix's transpose."""
    return matrices.swapaxes(-1, -2)


def flows(jacobian: Array, tick: float) -> tuple[Array, Array]:
    """What half a tick, and a whole one, make of [e, μ], given ∂a/∂[q, v, u] (..., n, 3n)."""
    n = jacobian.shape[-2]
    identity = np.eye(3 * n)
    rate = np.zeros((*jacobian.shape[:-2], 3 * n, 3 * n))
    rate[..., :n, n : 2 * n] = tick / 2 * np.eye(n)
    rate[..., n : 2 * n, :] = tick / 2 * jacobian
    # This Padé form of the exponential stays right where friction is far faster than a tick.
    half: Array = np.linalg.solve(identity - rate * (2 / 3) + rate @ rate / 6, identity + rate / 3)
    return half, half @ half


def discretise(half: Array, whole: Array, cost: Array, tick: float) -> tuple[Array, Array]:
    """[A B] of e⁺ = A·e + B·μ, and the integral of H over the tick as a form in [e, μ]."""
    simpson = cost + 4 * transposed(half) @ cost @ half + transposed(whole) @ cost @ whole
    return whole[..., : cost.shape[-1] // 3 * 2, :], tick / 6 * simpson


class RiccatiMap(NamedTuple):
    """The value before a stretch of ticks, from the value P after it: H + AᵀP(I + GP)⁻¹A.

    Two stretches join into one of the same form, so k joins span 2ᵏ ticks.
    """

    transition: Array
    reach: Array
    cost: Array

    @classmethod
    def of_tick(cls, transition: Array, cost: Array) -> "RiccatiMap":
        """The map of one tick, from what `discretise` returns."""
        states = transition.shape[-2]
        drift, control = transition[..., :states], transition[..., states:]
        inverse = np.linalg.inv(cost[..., states:, states:])
        cancel = inverse @ cost[..., states:, :states]
        return cls(
            drift - control @ cancel,
            control @ inverse @ transposed(control),
            cost[..., :states, :states] - cost[..., :states, states:] @ cancel,
        )

    def before(self, value: Array) -> Array:
        """The value at the start of the stretch."""
        closed = np.linalg.solve(np.eye(value.shape[-1]) + self.reach @ value, self.transition)
        earlier: Array = self.cost + transposed(self.transition) @ value @ closed
        return (earlier + transposed(earlier)) / 2

    def doubled(self) -> "RiccatiMap":
        """The map of twice the stretch."""
        transition, reach, cost = self
        inverse = np.linalg.inv(np.eye(cost.shape[-1]) + reach @ cost)
        carried = transition @ inverse
        return RiccatiMap(
            carried @ transition,
            reach + carried @ reach @ transposed(transition),
            cost + transposed(transition) @ cost @ inverse @ transition,
        )

    def steady_value(self) -> Job[Array]:
        """The value of repeating the stretch for ever: the algebraic equation's solution."""
        stretch = self
        for _ in range(40):
            previous, stretch = stretch.cost, stretch.doubled()
            if np.abs(stretch.cost - previous).max() <= 1e-12 * np.abs(previous).max():
                break
            yield
        return stretch.cost
