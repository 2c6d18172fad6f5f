"""The numbers of the paper's simulation, from the code that its authors published."""

import math

import numpy as np

from arm_core.arrays import Array

CRITIC_GAIN = 1.25  # η_c
ACTOR_GAIN = 5.0  # η_a1
ACTOR_LEAK = 0.001  # η_a2
FORGETTING = 0.001  # λ
NORMALISATION = 0.005  # ν

INITIAL_CRITIC = 10.0
INITIAL_ACTOR = 6.0
INITIAL_GAIN = 2000.0  # Γ(0), times the identity

PROBING_TIME = 30.0


def probe(time: float) -> Array:
    """The torque that excites the arm. It enters the plant, but neither ω nor δ."""
    t, sin, cos, pi, e = time, math.sin, math.cos, math.pi, math.e
    first = 20 * sin(232**0.5 * pi * t) * cos(20**0.5 * pi * t) + 6 * sin(18 * e**2 * t)
    first += 20 * cos(40 * t) * cos(21 * t)
    second = 20 * sin(132**0.5 * pi * t) * cos(10**0.5 * pi * t) + 6 * sin(8 * e * t)
    second += 20 * cos(10 * t) * cos(11 * t)
    ramp = math.tanh(2 * t)
    return np.array([2.55 * ramp * first, 0.01 * ramp * second])
