"""The paper's 23 basis functions σ(ζ) of ζ = [e; x_d], for two joints.

In order: ½e₁², ½e₂², e₁e₃, e₁e₄, e₂e₃, e₂e₄, ½e₁²e₂², then ½e_i²·x_dj² with i outer and j inner.
"""

import numpy as np

from arm_core.arrays import Array

SIZE = 23


def rate(state: Array, state_rate: Array) -> Array:
    """ω = σ′·ζ̇, given ζ and ζ̇."""
    e1, e2, e3, e4 = state[:4].tolist()
    r1, r2, r3, r4 = state_rate[:4].tolist()
    squares, halved_rates = state * state, state * state_rate
    products = halved_rates[:4, None] * squares[4:] + squares[:4, None] * halved_rates[4:]
    own = (
        e1 * r1,
        e2 * r2,
        e1 * r3 + e3 * r1,
        e1 * r4 + e4 * r1,
        e2 * r3 + e3 * r2,
        e2 * r4 + e4 * r2,
        e1 * e2 * (e2 * r1 + e1 * r2),
    )
    return np.concatenate((own, products.ravel()))


def velocity_gradient(state: Array, weights: Array) -> Array:
    """∂(Wᵀσ)/∂e_v: the only part of σ′ᵀW that Gᵀ keeps."""
    by_position = state[:2].dot(weights[2:6].reshape(2, 2))
    result: Array = by_position + state[2:4] * weights[15:].reshape(2, 4).dot(state[4:] ** 2)
    return result
