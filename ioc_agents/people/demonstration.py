"""One demonstration as its agent holds it: thinned, and with its pauses marked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from arm_core.arrays import Array
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.primitive import ENDS
from ioc_agents.people.alignment import COARSE, FINE, interpolate
from ioc_agents.people.finding import Stops


@dataclass(frozen=True, eq=False)
class Demonstration:
    """A motion, made ready for the fit.

    Attributes:
        order: Sorts demonstrations as they were shown. No two have the same.
        time: (N,) seconds, thinned.
        position: (N, n), thinned.
        pauses: (pauses, 2): the first and the last row of each rest inside it.
    """

    order: float
    time: Array
    position: Array
    pauses: np.ndarray

    def clock(self, kept: Sequence[bool] = ()) -> Array:
        """(N,) seconds from its start, on a clock that stands still in the pauses not `kept`."""
        steps = np.diff(self.time)
        for first, last in self.pauses[~np.array(kept)] if len(kept) else self.pauses:
            steps[first:last] *= 1e-6
        return np.append(0, np.cumsum(steps))

    def curve(self, kept: Sequence[bool] = ()) -> Array:
        """(len(FINE), n) positions at even phases of that clock."""
        clock = self.clock(kept)
        return interpolate(FINE * clock[-1], clock, self.position)


def prepare(motion: Motion, order: float) -> Demonstration:
    """Thin a motion, smooth between rows that lie far apart, and find its pauses."""
    stops = Stops(motion)
    time, position, pauses = stops.time.copy(), stops.position, stops.rests[1:-1]
    time[ENDS] = motion.time[ENDS]
    if 3 < len(time) < len(COARSE):
        finer = np.linspace(time[0], time[-1], 4 * len(time) - 3)
        time, position, pauses = finer, make_interp_spline(time, position)(finer), 4 * pauses
    return Demonstration(float(order), time, position, pauses)


def pack(shown: Demonstration) -> Array:
    """All of a demonstration as flat numbers, for a protocol that shares them by design."""
    rows = np.column_stack([shown.time, shown.position]).ravel()
    return np.concatenate([[shown.order, len(shown.pauses)], shown.pauses.ravel(), rows])


def unpack(arm: Arm, values: Array) -> Demonstration:
    """The inverse of `pack`. Raises a `ValueError` for numbers that it cannot have written."""
    order, count = values[:2]
    pauses, rows = np.split(values[2:], [2 * int(np.clip(count, 0, len(values)))])
    rows = rows.reshape(-1, 1 + arm.dof)
    if len(rows) < 2 or np.any(np.diff(rows[:, 0]) <= 0):
        raise ValueError("not a demonstration")
    inside = pauses.clip(0, len(rows) - 1).astype(int).reshape(-1, 2)
    return Demonstration(float(order), rows[:, 0], rows[:, 1:], inside)
