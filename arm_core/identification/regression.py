"""From logs to one small triangular least-squares problem for each joint.

The regressor and the effort pass through the same filter, so the filter biases nothing. Each piece
of a log is folded into a QR factor, so time grows linearly with the log.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.identification.torque_model import (
    BANDWIDTH,
    LOWEST_BANDWIDTH,
    MARGIN,
    Kinematics,
    Smoothed,
    TorqueModel,
    bandwidth,
    joint_columns,
    low_pass,
    tool_body,
    wrist_columns,
)
from arm_core.least_squares import triangular_factor
from arm_core.model.batch import regressors
from arm_core.model.motion import Motion
from arm_core.model.uncertainty import placement_slopes
from arm_core.optimal.steps import knots

# Samples in each period of the bandwidth: of the bodies' regressor, and so many times more of
# friction, which changes at a stroke.
SAMPLES, FINER = 8, 4
# The samples of a piece, and those before and after it in which filters and friction settle.
PIECE, SETTLING = 1500, 60
# The filters know nothing beyond a log's ends, so these samples at each are not used.
EDGE = 6
# The weight of a joint's sample at rest, and the speed in rad/s at which it counts as moving.
AT_REST, CREEP = 0.2, 0.01


class Log:
    """A stretch with efforts, as smooth functions of time.

    Args:
        loaded: Whether the arm carried the weighed payload.
        highest: The most Hz to use.

    Attributes:
        time: (N,) the samples that the fit uses.
    """

    def __init__(self, motion: Motion, loaded: bool = False, highest: float = BANDWIDTH) -> None:
        assert motion.effort is not None
        rows = len(motion.time) - int(np.isnan(motion.effort[-1]).any())
        self.motion, self.label, self.loaded = motion, motion.label, loaded
        self.bandwidth = min(highest, bandwidth(motion))
        self.step = 1 / (SAMPLES * self.bandwidth)
        self.path = Smoothed(motion.time, motion.position, MARGIN * self.bandwidth)
        self.effort = Smoothed(motion.time[:rows], motion.effort[:rows], MARGIN * self.bandwidth)
        self._grid = np.arange(motion.time[0], motion.time[rows - 1], self.step)
        self.time = self._grid[EDGE:-EDGE]

    def pieces(self, first: int, last: int) -> Iterator["Piece"]:
        """The samples from `first` up to `last`."""
        for start in range(first + EDGE, last + EDGE, PIECE):
            end, before = min(start + PIECE, last + EDGE), min(start, SETTLING)
            grid = self._grid[start - before : end + SETTLING]
            fine = grid[0] + self.step / FINER * np.arange(FINER * (len(grid) - 1) + 1)
            yield Piece(
                self, Kinematics.along(self.path, fine), slice(before, before + end - start)
            )


@dataclass(frozen=True, eq=False)
class Piece:
    """Part of a log on the finer grid, of whose ordinary samples `kept` count."""

    log: Log
    rows: Kinematics
    kept: slice

    def thinned(self, fine: Array) -> Array:
        """Columns on the finer grid as ordinary samples, smoothed as the efforts are."""
        return low_pass(fine, MARGIN * self.log.bandwidth, self.log.step / FINER)[::FINER]

    def filtered(self, columns: Array) -> Array:
        """The band of these columns of ordinary samples, at those that count."""
        return low_pass(columns, self.log.bandwidth, self.log.step)[self.kept]

    def weights(self) -> Array:
        """(N, n). Friction holds a joint at rest with any torque in a band, which tells little."""
        moving = np.tanh(np.abs(self.rows.v[::FINER][self.kept]) / CREEP)
        return np.asarray(AT_REST + (1 - AT_REST) * moving)

    def efforts(self, model: TorqueModel) -> tuple[Array, Array]:
        """The measured and the predicted torque, (N, n) each, in N·m."""
        time = self.rows.time[::FINER]
        measured = self.log.effort.at(time) + model.lag * self.log.effort.at(time, 1)
        predicted = self.thinned(model.carrying(self.log.loaded).torque(self.rows))
        return self.filtered(model.gains * measured), self.filtered(predicted)

    def design(self, model: TorqueModel, geometry: bool) -> Array:
        """(N, n, columns), linear in: the bodies, the weighed payload, a joint's own terms, the
        wrist's, the placements (zero unless `geometry`), a bend and the lag. The effort is last.

        The lag is of first order. A delay, or a stamp that is off by a row, adds a term of second
        order, and the bend is one standard deviation of that. Under gravity it passes for inertia.

        Args:
            model: Gives the load on the gears, and the masses that a placement moves.
        """
        model, rows = model.carrying(self.log.loaded), self.rows
        arm, time = model.bodies, rows.time[::FINER]
        q, v, a = (values[::FINER] for values in (rows.q, rows.v, rows.a))
        bodies = regressors(arm, q, v, a)
        own = joint_columns(rows, model.load(rows), arm.friction_velocity)
        placements = np.zeros((*q.shape, 6 * len(arm.inertias)))
        if geometry:  # it only widens the covariance, so a few samples do
            few = knots(len(q), SAMPLES // 2)
            placements = few.spread(placement_slopes(arm, *(x[few.rows] for x in (q, v, a))))
        bend = (abs(model.lag) + self.log.motion.step) ** 2 / 2
        columns = [
            bodies,
            bodies.reshape(*q.shape, -1, 10)[:, :, tool_body(arm)] * self.log.loaded,
            self.thinned(np.dstack([own, wrist_columns(rows)])),
            placements,
            self.log.effort.at(time, 2) * model.gains * bend,
            -self.log.effort.at(time, 1),
            self.log.effort.at(time),
        ]
        return self.filtered(np.dstack(columns)) * self.weights()[..., None]


def velocity_lag(logs: Sequence[Log]) -> float | None:
    """Seconds by which the logged velocities are later than the positions, if there are any.

    Drivers take differences, or filter. To first order that gives v = q̇ − lag·q̈.
    """
    products = np.zeros(2)
    for log in logs:
        time, position, velocity = log.motion.time, log.motion.position, log.motion.velocity
        if velocity is not None and np.isfinite(velocity).all():
            path, logged = (Smoothed(time, x, LOWEST_BANDWIDTH).at for x in (position, velocity))
            a = path(log.time, 2)
            products += np.vdot(a, path(log.time, 1) - logged(log.time)), np.vdot(a, a)
    return float(products[0] / products[1]) if products[1] else None


def fold(factors: Array | None, design: Array) -> Array:
    """The joints' triangular factors (n, rows, columns), with a design's samples added."""
    # Every second sample holds all of the band.
    samples = design[::2].swapaxes(0, 1) * np.sqrt(2)
    stack = samples if factors is None else np.hstack([factors, samples])
    return np.array([triangular_factor(rows) for rows in stack])
