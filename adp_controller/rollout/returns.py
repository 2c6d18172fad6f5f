"""The optimal return from a known error to the reference, within the arm's limits.

The error e_q(t) is a B-spline, and μ follows from it by inverse dynamics. So every iterate is a
motion that the arm can make, and nothing is integrated, however stiff the friction. Gauss-Newton
minimises ∫ [e, μ]ᵀ·H·[e, μ] dt plus the critic's value at the end, with a growing penalty on
passing a limit. That takes a tenth of the time of `arm_core.optimal.planner`, in slices that fit
between ticks.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpbsv

from adp_controller.law import targets
from adp_controller.rollout.actor import MARGIN, Actor, apply
from adp_controller.rollout.problem import Job
from adp_controller.rollout.schedule import interpolate, transposed
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import Reference, Spline

DEGREE = 4
_PLACES, _SHARES = np.polynomial.legendre.leggauss(3)  # the quadrature within a piece
# A return lasts this many time constants of the slowest error, and at most this many seconds.
SETTLING, LONGEST = 4.0, 8.0
ARRIVED = 0.05  # the `Actor.distance` that it may leave to the actor
# Pieces last this share of the return at first, six times as long at its end, and at most this.
PIECE_SHARE, LONGEST_PIECE = 1 / 70, 0.25
# The penalty on a relative excess squared, for each second and in units of the return's cost.
FIRST_PENALTY, LAST_PENALTY = 10.0, 3000.0
MOST_ITERATIONS = 30
TOLERANCE = 3e-4  # the share of the cost that the last step may save; less at small errors
SMALL = 2.0  # the `Actor.distance` up to which a return is a correction to the optimal gain
BLOCK = 48  # points whose derivatives make a slice


class Return(NamedTuple):
    """A planned return.

    Attributes:
        path: e_q, on the reference's clock.
        limited: Whether a limit shaped it.
        times, extra_gains: (N,) and (N, n, 2n), the actor's gain along it less the reference's.
        correction: For a small return, μ + K·e. It is the difference between two optima on the
            same spline, the arm's and the linearised arm's, so the spline's own error cancels.
    """

    path: Spline
    start: float
    end: float
    limited: bool
    times: Array
    extra_gains: Array
    correction: Spline | None

    def errors(self, times: Array) -> Array:
        """[e_q, e_v] in a row for each time."""
        return np.hstack(self.path.at(np.maximum(times, self.start))[:2])

    def extra_gain(self, times: Array) -> Array:
        """`extra_gains` at other times."""
        place = np.interp(times, self.times, np.arange(len(self.times)))
        return interpolate(self.extra_gains, place)


class _Iterate(NamedTuple):
    """The spline's coefficients; the arm's [q, v, a] and [e, μ] at each point; and their cost."""

    coefficients: Array
    motion: Array
    errors: Array
    excess: Array
    cost: float


def plan_return(actor: Actor, reference: Reference, time: float, error: Array) -> Job[Return]:
    """The return from the error [e_q, e_v] at `time`, in 20 to 150 slices as a rule."""
    design = actor.design
    travel = np.max(np.abs(error[: design.arm.dof]) / design.bounds.velocity)
    span = min(SETTLING / actor.slowest + float(travel), LONGEST)
    while True:
        plan = yield from _solve(actor, reference, time, error, span)
        # Weak motors, or a swing, make a return slower than small errors die away.
        if span == LONGEST or actor.distance(plan.errors(np.array([plan.end]))[0]) < ARRIVED:
            return plan
        span = min(2 * span, LONGEST)


def _solve(
    actor: Actor, reference: Reference, time: float, error: Array, span: float
) -> Job[Return]:
    n = actor.design.arm.dof
    basis = _Basis(_breaks(actor, span), n)
    yield
    size = actor.distance(error)
    problem = _Problem(actor, reference, time, basis, size < SMALL and actor.design.arm.sticks)
    yield
    guess, linear = _first_guess(actor, basis.knots, error), None
    if size < SMALL:
        guess, linear = yield from problem.linear_optimum(guess)
    now, penalty = problem.evaluate(guess), FIRST_PENALTY
    tolerance = TOLERANCE * min(size + 1e-4, 1)
    for _ in range(MOST_ITERATIONS):
        chains = yield from problem.chains(now.motion)
        stiffness = penalty * now.cost * problem.excess_weights
        step, saving = yield from problem.gauss_newton(now, chains, stiffness)
        before = now.cost + np.vdot(stiffness, now.excess**2)
        for length in 0.5 ** np.arange(10.0):
            trial = problem.evaluate(now.coefficients + length * step)
            if trial.cost + np.vdot(stiffness, trial.excess**2) < before:
                now = trial
                break
            yield
        else:
            break
        inside = np.abs(now.excess / problem.scales).max() < 2 * MARGIN
        if saving < tolerance * now.cost and (inside or penalty == LAST_PENALTY):
            break
        if length == 1:
            penalty = min(3 * penalty, LAST_PENALTY)
    yield
    times, schedule = time + basis.times, actor.schedule
    gains = actor.tangent(times, now.errors[:, : 2 * n], chains[:, 2 * n :])
    optimal = schedule.knots.rows(schedule.optimal, times)
    limited, correction = bool(now.excess.any()), None
    if linear is not None and not limited:
        yield
        beyond = now.errors - linear
        torques = beyond[:, 2 * n :] + apply(optimal, beyond[:, : 2 * n])
        correction = basis.spline(time, basis.fit(torques))
    path = basis.spline(time, now.coefficients)
    return Return(path, time, path.end, limited, times, gains - optimal, correction)


def _breaks(actor: Actor, span: float) -> Array:
    """Where the pieces meet. The first ones are short, for the errors that die away quickest."""
    breaks, piece = [0.0], min(0.5 / actor.fastest, PIECE_SHARE * span) / 2
    while breaks[-1] < span or len(breaks) < 4:
        piece = min(2 * piece, PIECE_SHARE * (span + 5 * breaks[-1]), LONGEST_PIECE)
        piece = max(piece, 2 * actor.design.tick)
        breaks.append(breaks[-1] + piece)
    return np.array(breaks)


def _first_guess(actor: Actor, knots: Array, error: Array) -> Array:
    """A critically damped approach. The first two coefficients are the start's, and stay."""
    position, velocity = error.reshape(2, -1)
    times = np.convolve(knots[1:-1], np.ones(DEGREE) / DEGREE, "valid")[:, None]
    rate = 2 * np.minimum(actor.slowest, actor.design.bounds.velocity / (np.abs(position) + 1e-9))
    guess: Array = (position + (velocity + rate * position) * times) * np.exp(-rate * times)
    guess[1] = position + velocity * times[1]
    return guess


def _splines(knots: Array, times: Array) -> Array:
    """(times, 3, splines): values and two derivatives, by Cox and de Boor's recurrence.

    Importing SciPy's would take longer than a whole run of `track`.
    """
    piece = np.minimum(knots.searchsorted(times, "right"), len(knots) - DEGREE - 1) - 1
    orders = np.zeros((3, len(times), len(knots) - 1))
    orders[0, np.arange(len(times)), piece] = 1
    for degree in range(1, DEGREE + 1):
        spans = knots[degree:] - knots[:-degree]
        scaled = orders / np.where(spans > 0, spans, np.inf)
        rising = (times[:, None] - knots[:-degree]) * scaled[0]
        values = rising[:, :-1] + (orders[0] - rising)[:, 1:]
        orders = np.concatenate([values[None], -degree * np.diff(scaled[:2])])
    return orders.swapaxes(0, 1)


class _Basis:
    """The B-splines at the quadrature's points, for `n` joints.

    Attributes:
        times, weights: (points,) the quadrature, from time 0.
        values: (3·points, splines), each point's value and first two derivatives.
        at_end: (2, splines), the value and the slope at the end.
    """

    def __init__(self, breaks: Array, n: int) -> None:
        pieces, count = np.diff(breaks)[:, None], len(breaks) - 1 + DEGREE
        self.knots = np.pad(breaks, DEGREE, "edge")
        self.times = (breaks[:-1, None] + pieces * (_PLACES + 1) / 2).ravel()
        self.weights = (pieces * _SHARES / 2).ravel()
        values = _splines(self.knots, np.concatenate([self.times, breaks]))
        values, self._at_breaks = np.split(values, [len(self.times)])
        self.values, self.at_end = values.reshape(-1, count), self._at_breaks[-1, :2]

        # Only DEGREE + 1 splines are not zero in a piece, so the Hessian is a band.
        own = np.arange(len(pieces))[:, None] + np.arange(DEGREE + 1)
        local = values.reshape(len(pieces), len(_PLACES), 3, count)
        local = np.take_along_axis(local, own[:, None, None], 3)
        later, earlier = np.tril_indices(DEGREE + 1)
        products = np.einsum("pgak,pgbk->pkgab", local[..., later], local[..., earlier])
        self._products = products.reshape(len(pieces), len(later), -1)
        self._final = np.einsum(
            "ak,bk->kab", *(self.at_end[:, own[-1, k]] for k in (later, earlier))
        )
        self._width = width = (DEGREE + 1) * n
        row, column = n * later[:, None, None], n * earlier[:, None, None] + np.arange(n)
        below = row + np.arange(n)[:, None] - column
        self._used = np.flatnonzero(np.broadcast_to(below >= 0, (len(pieces), *below.shape)))
        places = (width * column + below).ravel() + width * n * np.arange(len(pieces))[:, None]
        self._places = places.ravel()[self._used]

    def spline(self, start: float, coefficients: Array) -> Spline:
        """The sum of the B-splines with these coefficients (splines, n), from that time on."""
        q, v, a = (self._at_breaks @ coefficients).swapaxes(0, 1)
        return Spline(start + self.knots[DEGREE:-DEGREE], q, v, np.array([a[:-1], a[1:]]))

    def fit(self, rows: Array) -> Array:
        """The coefficients that come closest to a row for each point."""
        weighted = self.values[::3].T * self.weights
        return np.asarray(np.linalg.solve(weighted @ self.values[::3], weighted @ rows), float)

    def band(self, hessians: Array, final: Array) -> Array:
        """The coefficients' Hessian as LAPACK's lower band, transposed.

        Args:
            hessians: (points, 3n, 3n) over [e_q, e_v, e_a].
            final: (2n, 2n) over the last [e_q, e_v].
        """
        n, pieces = len(final) // 2, len(self._products)
        blocks = hessians.reshape(pieces, -1, 3, n, 3, n).swapaxes(3, 4).reshape(pieces, -1, n * n)
        blocks = self._products @ blocks
        blocks[-1] += self._final.reshape(-1, 4) @ final.reshape(2, n, 2, n).swapaxes(1, 2).reshape(
            4, -1
        )
        size = (pieces + DEGREE) * n * self._width
        sums = np.bincount(self._places, blocks.take(self._used), size)
        return np.asarray(sums, float).reshape(-1, self._width)


class _Problem:
    """The cost and the limits at a basis's points.

    Args:
        linear_friction: Take dry friction to first order in e_v, as the gain does. The spline
            cannot follow a sharp one through a reversal, and would ring long after it.
    """

    def __init__(
        self, actor: Actor, reference: Reference, time: float, basis: _Basis, linear_friction: bool
    ) -> None:
        self._arm, self._basis = actor.design.arm, basis
        schedule, bounds, times = actor.schedule, actor.design.bounds, time + basis.times
        q, v, a, self._feedforward = targets(self._arm, reference, times)
        self._reference = np.hstack([q, v, a])
        self._cost = schedule.knots.rows(schedule.cost, times) * basis.weights[:, None, None]
        self._final = schedule.knots.rows(schedule.value, time + basis.knots[-1:])[0]
        lowest, highest = actor.limits(q, 3 * MARGIN)
        self._lowest = np.hstack([lowest - np.hstack([q, v]), -bounds.torque - self._feedforward])
        self._highest = np.hstack([highest - np.hstack([q, v]), bounds.torque - self._feedforward])
        self.scales = np.concatenate([actor.box[: q.shape[1]], bounds.velocity, 3 * bounds.torque])
        self.excess_weights = basis.weights[:, None] / self.scales**2
        self._slope = 0 * v
        if linear_friction:
            whole, self._arm = self._arm, self._arm.with_parameters(dry_friction=0 * v[0])
            self._feedforward -= whole.friction(v) - self._arm.friction(v)
            self._slope = whole.friction_slope(v) - whole.damping

    def evaluate(self, coefficients: Array) -> _Iterate:
        n = self._arm.dof
        errors = self._basis.values.dot(coefficients).reshape(-1, 3 * n)
        motion = self._reference + errors
        torques = batch.torques(self._arm, *motion.reshape(-1, 3, n).swapaxes(0, 1))
        errors[:, 2 * n :] = torques - self._feedforward + self._slope * errors[:, n : 2 * n]
        last = self._basis.at_end.dot(coefficients).ravel()
        cost = np.vdot(errors, apply(self._cost, errors)) + last @ self._final @ last
        excess = errors - np.minimum(np.maximum(errors, self._lowest), self._highest)
        return _Iterate(coefficients, motion, errors, excess, float(cost))

    def chains(self, motion: Array) -> Job[Array]:
        """∂[e, μ]/∂[e_q, e_v, e_a], (points, 3n, 3n), along the arm's [q, v, a]."""
        n = self._arm.dof
        chains = np.tile(np.eye(3 * n), (len(motion), 1, 1))
        for first in range(0, len(motion), BLOCK):
            yield
            q, v, a = motion[first : first + BLOCK].reshape(-1, 3, n).swapaxes(0, 1)
            chains[first : first + BLOCK, 2 * n :] = batch.torque_jacobians(self._arm, q, v, a)
        np.einsum("kii->ki", chains[:, 2 * n :, n : 2 * n])[...] += self._slope
        yield
        return chains

    def linear_optimum(self, guess: Array) -> Job[tuple[Array, Array]]:
        """The coefficients and the [e, μ] of the linearised arm's return, without limits."""
        chains = yield from self.chains(self._reference)

        def errors(coefficients: Array) -> Array:
            return apply(chains, self._basis.values.dot(coefficients).reshape(len(chains), -1))

        none = np.zeros_like(self._reference)
        start = _Iterate(guess, self._reference, errors(guess), none, 0.0)
        step, _ = yield from self.gauss_newton(start, chains, none)
        return guess + step, errors(guess + step)

    def gauss_newton(
        self, now: _Iterate, chains: Array, stiffness: Array
    ) -> Job[tuple[Array, float]]:
        """The step in the coefficients, and the cost that it should save."""
        n, basis, weights = self._arm.dof, self._basis, self._cost.copy()
        weights.reshape(len(weights), -1)[:, :: 3 * n + 1] += stiffness * (now.excess != 0)
        band = basis.band(transposed(chains) @ weights @ chains, self._final)
        yield
        pulls = apply(transposed(chains), apply(self._cost, now.errors) + stiffness * now.excess)
        last = self._final @ basis.at_end.dot(now.coefficients).ravel()
        gradient = basis.values.T @ pulls.reshape(-1, n) + basis.at_end.T @ last.reshape(2, n)
        step = np.zeros_like(gradient)
        _, solution, singular = dpbsv(band[2 * n :].T, gradient[2:].ravel(), lower=True)
        if not singular:
            step[2:] = -solution.reshape(-1, n)
        return step, -float(np.vdot(gradient, step))
