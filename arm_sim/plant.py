"""The simulated arm."""

import math

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.integrators import stable_step
from arm_core.optimal.steps import advance

LONGEST_SUBSTEP = 0.002


class Plant:
    """An arm under a held torque, which its motors clip to the URDF's limits."""

    def __init__(self, arm: Arm, position: Array, velocity: Array) -> None:
        self.arm = arm
        self.position = np.array(position, dtype=float)
        self.velocity = np.array(velocity, dtype=float)
        self.torque: Array = np.zeros(arm.dof)
        # Friction stops a light joint so quickly that RK4 needs shorter steps to stay stable.
        self._substep = min(LONGEST_SUBSTEP, stable_step(arm, self.position))

    def command(self, torque: Array) -> None:
        """Hold this torque until the next one."""
        self.torque = np.minimum(np.maximum(torque, -self.arm.torque_limit), self.arm.torque_limit)

    def step(self, duration: float) -> None:
        """Advance with RK4."""
        substeps = math.ceil(duration / self._substep - 1e-9)
        for _ in range(substeps):
            self.position, self.velocity = advance(
                self.arm.acceleration,
                self.position,
                self.velocity,
                self.torque,
                duration / substeps,
            )
