"""The sampled-data problem that a policy solves."""

import math
from dataclasses import dataclass

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.cost import Cost


@dataclass(frozen=True, eq=False)
class Design:
    """An arm whose torque is held for a tick, and a cost that is integrated over the tick.

    Attributes:
        tick: h, in seconds.
        torque_limit: (n,) Nm or N.
        bandwidth: The fastest that feedback may be, in rad/s.
        lag: τ, in seconds. At no pose is the velocity feedback faster than 1/τ.
    """

    arm: Arm
    cost: Cost
    tick: float
    torque_limit: Array
    bandwidth: float
    lag: float

    @classmethod
    def for_delay(
        cls, arm: Arm, cost: Cost, tick: float, torque_limit: Array, max_delay: int
    ) -> "Design":
        """The design that stays stable when torques act up to `max_delay` ticks late.

        A velocity loop with a dead time T is stable below π/(2T) rad/s. The bandwidth is half that.
        """
        if not max_delay:
            return cls(arm, cost, tick, torque_limit, math.inf, tick / 2)
        bandwidth = math.pi / (4 * (max_delay + 0.5) * tick)
        return cls(arm, cost, tick, torque_limit, bandwidth, 0.6 / bandwidth)
