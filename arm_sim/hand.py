"""A simulated person, who guides an arm that carries its own weight, and never twice alike."""

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

REST = 1.2  # seconds between moves
STIFFNESS = 12.0  # rad/s: the natural frequency of the grip
TREMOR, TREMOR_FREQUENCY = 0.002, 5.0  # rad, Hz
PRISMATIC_SHARE = 0.15  # metres for a radian


class Hand:
    """Lifts the arm over an arc to a goal, rests, and brings it back, `count` times.

    Goal, arc and pace differ each time, the hand hesitates and trembles, and the arm lags.

    Attributes:
        duration: Seconds until it has let go, with the arm at `start`.
    """

    def __init__(self, arm: Arm, start: Array, count: int, seed: int) -> None:
        self._arm, self._random = arm, np.random.default_rng(seed)
        # Each joint goes the way on which it has more room.
        above, below = arm.upper_limit - start, start - arm.lower_limit
        size = np.where(arm.prismatic, PRISMATIC_SHARE, 1.0) * min(1.0, 3 / arm.dof)
        self._unit = np.minimum(size, np.maximum(above, below) / 2) * np.where(above < below, -1, 1)
        self._start = start
        self._moves: list[tuple[float, float, Array]] = []
        time, here = REST, start
        for number in range(count):
            goal = start + self._unit * (np.resize([1, 0.4], arm.dof) + self._scatter(0.1))
            arc = self._unit * (np.resize([0.15, 0.55], arm.dof) + self._scatter(0.025))
            back = start + self._unit * self._scatter(0.04) * (number < count - 1)
            for there, bulge, seconds in ((goal, arc, 2.4), (back, 0 * arc, 1.4)):
                seconds *= self._random.uniform(0.8, 1.25)
                self._moves.append((time, seconds, np.array([here, there, bulge])))
                time, here = time + seconds + REST, there
        self._hesitation = self._random.uniform(-0.05, 0.05, len(self._moves))
        self.duration = time

    def torque(self, time: float, position: Array, velocity: Array) -> Array:
        """(n,) what the hand and the arm's own compensation of gravity exert together."""
        pull = STIFFNESS**2 * (self._aim(time) - position) - 2 * STIFFNESS * velocity
        return np.asarray(self._arm.gravity(position) + self._arm.mass_matrix(position) @ pull)

    def _aim(self, time: float) -> Array:
        index = max(sum(began <= time for began, *_ in self._moves) - 1, 0)
        began, seconds, (here, there, bulge) = self._moves[index]
        phase = min(max((time - began) / seconds, 0.0), 1.0)
        phase += self._hesitation[index] * np.sin(2 * np.pi * phase)
        share = phase**3 * (10 - 15 * phase + 6 * phase**2)  # minimum jerk
        tremor = TREMOR * np.sin(2 * np.pi * TREMOR_FREQUENCY * time) * self._unit
        return np.asarray(here + share * (there - here) + np.sin(np.pi * share) * (bulge + tremor))

    def _scatter(self, size: float) -> Array:
        return self._random.uniform(-size, size, self._arm.dof)
