"""A primal-dual interior-point method with Newton steps, on all rows of a plan at once."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.lapack import dgbtrf, dgbtrs

from arm_core.arrays import Array
from arm_core.optimal import riccati
from arm_core.optimal.problem import SMALL, Evaluation, Iterate


class BandSystem:
    """min Σ ½dᵀHd + gᵀd subject to dx_k = [A, B]_{k−1}·d_{k−1} + defect_k, for rows d = [dx, du].

    Args:
        hessian: (N + 1, 3n, 3n).
        diagonal: (N + 1, 3n), which is added to it.
        jacobian: (N + 1, 2n, 3n), the [A, B]. The last is that of the condition on the last row,
            jacobian·d_N + defect = 0, or zero if there is none.
    """

    def __init__(self, hessian: Array, diagonal: Array, jacobian: Array) -> None:
        count, states, size = len(hessian), *jacobian.shape[1:]
        block = states + size  # unknowns in order: λ_0, d_0, λ_1, d_1, …
        self._states, self._width = states, block - 1
        band = np.zeros((count * block + states, 3 * self._width + 1))
        column, item = band.strides

        def blocks(row: int, first: int, shape: tuple[int, ...]) -> Array:
            """The matrix's blocks at (row, first) and at every later step, in LAPACK's layout."""
            corner = band[first, 2 * self._width + row - first :]
            return as_strided(corner, shape, (block * column, item, column - item))

        blocks(states, states, hessian.shape)[:] = hessian
        blocks(block, states, jacobian.shape)[:] = jacobian
        blocks(states, block, (count, size, states))[:] = jacobian.swapaxes(1, 2)
        band[-states:, 2 * self._width] = not jacobian[-1].any()
        columns = band[:-states].reshape(count, block, -1)
        columns[:, states:, 2 * self._width] += diagonal
        columns[:, :states, 2 * self._width + states] = -1
        columns[:, states : 2 * states, 2 * self._width - states] = -1
        self._factor, self._pivots, _ = dgbtrf(band.T, self._width, self._width, overwrite_ab=True)

    @property
    def may_be_convex(self) -> bool:
        """False if the determinant shows an odd number of directions of negative curvature."""
        swaps = np.count_nonzero(self._pivots != np.arange(len(self._pivots)))
        return bool((swaps + np.count_nonzero(self._factor[2 * self._width] < 0)) % 2 == 0)

    def solve(self, gradient: Array, defects: Array) -> tuple[Array, Array]:
        """The step d, (N + 1, 3n), and the costates λ, (N + 2, 2n)."""
        states, width = self._states, self._width
        known = np.empty((len(defects), width + 1))
        known[:, :states], known[:-1, states:] = -defects, -gradient
        used = known.ravel()[: len(self._pivots)]
        used[:] = dgbtrs(self._factor, width, width, used, self._pivots, overwrite_b=True)[0]
        return known[:-1, states:], known[:, :states]


class RiccatiSystem:
    """The same in a sixth of the memory, by a Riccati sweep over the steps from `first` to `stop`.

    The sweep cannot bear active bounds or the last row's condition, so the rest goes into bands.
    """

    def __init__(
        self, hessian: Array, diagonal: Array, jacobian: Array, first: int, stop: int
    ) -> None:
        (states, width), count = jacobian.shape[1:], stop - first
        self._swept, self._jacobian = slice(first, stop), jacobian[first:stop]
        self._tail = BandSystem(hessian[stop:], diagonal[stop:], jacobian[stop:])
        push, later = np.zeros((len(hessian) - stop + 1, states)), np.eye(states)
        for row in later:
            push[0] = row
            row[:] = self._tail.solve(0 * diagonal[stop:], push)[1][0]
        self._values = values = np.empty((count + 1, states, states))
        self._gains = np.empty((count, width - states, states))
        inner, values[-1] = np.empty((count, width - states, width - states)), (later + later.T) / 2
        for begin in reversed(range(0, count, 500)):
            rows = slice(begin, end := min(begin + 500, count))
            stiff = hessian[first:][rows] + diagonal[first:][rows, :, None] * np.eye(width)
            values[begin : end + 1], self._gains[rows], totals = riccati.sweep(
                self._jacobian[rows], stiff, values[end]
            )
            inner[rows] = totals[:, states:, states:]
        self._closed = self._jacobian[..., :states] - self._jacobian[..., states:] @ self._gains
        levels, axes = np.linalg.eigh(np.nan_to_num(inner))
        self._inverse = axes / levels[:, None] @ axes.swapaxes(1, 2)
        # The head's last row carries the cost to go, and has no torque.
        head = [part[: first + 1].copy() for part in (hessian, diagonal, jacobian)]
        head[0][-1], head[1][-1], head[2][-1] = np.eye(width), 0, 0
        head[0][-1, :states, :states] = values[0]
        self._head = BandSystem(*head)
        bands = self._head.may_be_convex and self._tail.may_be_convex
        self.may_be_convex = bands and bool(levels.min() > 0)

    def solve(self, gradient: Array, defects: Array) -> tuple[Array, Array]:
        """The step d, (N + 1, 3n), and the costates λ, (N + 2, 2n)."""
        first, stop, states = self._swept.start, self._swept.stop, defects.shape[1]
        control, ends = self._jacobian[..., states:], defects[stop:].copy()
        ahead = _times(self._values[1:], defects[first + 1 : stop + 1])
        pushed = gradient[self._swept] + _times(self._jacobian.swapaxes(1, 2), ahead)
        ends[0] = 0
        slopes = pushed[:, :states] - _times(self._gains.swapaxes(1, 2), pushed[:, states:])
        slopes = np.vstack([slopes, self._tail.solve(gradient[stop:], ends)[1][0]])
        riccati.propagate(self._closed.swapaxes(1, 2)[::-1], slopes[::-1])
        head = self._head.solve(
            np.vstack([gradient[:first], np.pad(slopes[0], (0, states // 2))]),
            np.vstack([defects[: first + 1], np.zeros(states)]),
        )
        u = -_times(self._inverse, pushed[:, states:] + _times(control.swapaxes(1, 2), slopes[1:]))
        x = np.vstack([head[0][-1, :states], defects[first + 1 : stop + 1] + _times(control, u)])
        riccati.propagate(self._closed, x)
        ends[0] = x[-1]
        tail = self._tail.solve(gradient[stop:], ends)
        rows = np.hstack([x[:-1], u - _times(self._gains, x[:-1])])
        costates = _times(self._values[:-1], x[:-1]) + slopes[:-1]
        return np.vstack([head[0][:first], rows, tail[0]]), np.vstack(
            [head[1][:first], costates, tail[1]]
        )


def newton_system(hessian: Array, diagonal: Array, jacobian: Array) -> BandSystem | RiccatiSystem:
    """One band, unless it is large and has a long stretch where no bound is active."""
    if len(hessian) * (hessian.shape[1] // 3) ** 2 > SMALL:
        active = np.flatnonzero(diagonal.max(axis=1) > 1e4 * hessian[0].max())
        edges = np.array([0, *active, len(hessian)])
        longest = np.diff(edges).argmax()
        first, stop = edges[longest] + 8, edges[longest + 1] - 8
        if stop - first > len(hessian) / 4:
            return RiccatiSystem(hessian, diagonal, jacobian, first, stop)
    return BandSystem(hessian, diagonal, jacobian)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[..., 0]


def quadratic_form(hessian: Array, rows: Array) -> float:
    """Σ dᵀHd."""
    return float((rows[:, None] @ hessian @ rows[:, :, None]).sum())


SMALLEST_GAP = 1e-11  # the barrier's final share of the cost
# The most Newton steps on one model, with and without curvature.
CURVED_SOLVES, ROUGH_SOLVES = 10, 3


@dataclass(frozen=True, eq=False)
class Direction:
    """A step towards the optimum of cost − barrier·Σ log(slack), which stays inside the bounds.

    Attributes:
        costates: Those at the step's end; so are `duals`.
        unmet: The share of the defects that the step leaves.
        decrement: Twice the fall in cost that is still to be had, by the model.
    """

    system: BandSystem | RiccatiSystem
    rows: Array
    costates: Array
    duals: Array
    unmet: float
    barrier: float
    decrement: float


def find_direction(iterate: Iterate, curvature: Array | None) -> Direction:
    """Use as much of the curvature as leaves the model convex. None is Gauss-Newton."""
    convex = iterate.at.model.hessian
    if curvature is not None:
        for share in (1.0, 0.7, 0.3):
            if direction := _descend(iterate, convex, convex + share * curvature, CURVED_SOLVES):
                return direction
    direction = _descend(iterate, convex, convex, ROUGH_SOLVES)
    assert direction, "a convex model always gives one"
    return direction


def _descend(iterate: Iterate, convex: Array, hessian: Array, solves: int) -> Direction | None:
    """Newton steps on the model, which are far cheaper than a new model, while bounds hinder."""
    at, problem, slacks, duals = iterate.at, iterate.at.problem, iterate.slacks, iterate.duals
    found, rows, costates, unmet = None, np.zeros_like(at.z), iterate.costates, 1.0
    for _ in range(solves):
        stiffness = problem.scatter(duals / slacks)
        system = newton_system(hessian, stiffness, at.model.jacobian)
        gradient, defects = at.model.gradient + _times(hessian, rows), unmet * at.defects
        step = system.solve(gradient, defects)[0]
        held = float(np.vdot(stiffness, step**2))
        decrement = quadratic_form(convex, step) + held
        curved = quadratic_form(hessian, step) + held
        if hessian is not convex and not (system.may_be_convex and curved > decrement / 100):
            break
        gap = _next_gap(slacks, duals, problem.slack_changes(step), decrement)
        excess = max(gap - SMALLEST_GAP * at.scale, 0.0)
        barrier = (SMALLEST_GAP * at.scale + excess) / max(len(slacks), 1)
        push = problem.scatter(problem.sides * barrier / slacks)
        step, new_costates = system.solve(gradient - push, defects)

        change = problem.slack_changes(step)
        dual_change = (barrier - duals * change) / slacks - duals
        reach = 1 - np.clip(decrement / at.scale, 1e-6, 0.01)
        length = _longest(reach * slacks, change)
        duals = duals + _longest(reach * duals, dual_change) * dual_change
        slacks, rows, unmet = slacks + length * change, rows + length * step, unmet * (1 - length)
        costates = costates + length * (new_costates - costates)
        held = float(np.vdot(stiffness, step**2))
        total = quadratic_form(convex, rows + (1 - length) * step) + held + excess
        found = Direction(system, rows, costates, duals, unmet, barrier, total)
        if length > 0.9 and held < (total + 10 * SMALLEST_GAP * at.scale) / 100:
            break
    return found


def _next_gap(slacks: Array, duals: Array, change: Array, decrement: float) -> float:
    """Mehrotra's rule on the step without a barrier, but never far ahead of the decrement."""
    if not (gap := float(slacks @ duals)):
        return 0.0
    dual_change = -duals * (1 + change / slacks)
    reachable = (slacks + _longest(slacks, change) * change) @ (
        duals + _longest(duals, dual_change) * dual_change
    )
    return max(gap * min(float(reachable) / gap, 1) ** 3, min(decrement / 100, gap))


def _longest(values: Array, changes: Array) -> float:
    """The longest step, up to 1, that keeps positive `values` from going negative."""
    return 1 / float(np.max(-changes / values, initial=1.0))


# Thresholds on an iterate's `error`.
CURVED_UNDER = 0.1  # second derivatives of the dynamics start to help
SETTLED_UNDER = 1e-3  # they hardly change, and are taken again only if the progress is slow
UNTESTED_UNDER = 1e-9  # the merit function's rounding would hide the progress

SHORTEST_STEP = 1e-5
MEMORY = 4  # iterates

Merit = tuple[float, float, Array]  # the cost, Σ log(slack), and |defects|


def optimise(iterate: Iterate, enough: Callable[[Iterate], bool], most_iterations: int) -> Iterate:
    """Iterate until an iterate is good `enough`, or until no step helps."""
    penalty = np.zeros_like(iterate.costates)
    curvature = None
    recent: deque[Merit] = deque(maxlen=MEMORY)
    for _ in range(most_iterations):
        if iterate.error >= CURVED_UNDER:
            curvature = None
        elif curvature is None or iterate.error >= SETTLED_UNDER or 0.1 < iterate.shrinkage < 1:
            curvature = iterate.at.curvature(iterate.costates)
        direction = find_direction(iterate, curvature)
        penalty = np.maximum(1.5 * np.abs(direction.costates), 0.5 * penalty)
        following = _line_search(iterate, direction, penalty, recent)
        del direction, iterate.at.model  # they would stay in memory beside the next ones
        if following is None or enough(iterate := following):
            break
    return iterate


def _line_search(
    iterate: Iterate, direction: Direction, penalty: Array, recent: deque[Merit]
) -> Iterate | None:
    """Backtrack on the barrier problem's ℓ1 merit function, to below the worst `recent` iterate."""
    barrier, error = direction.barrier, direction.decrement / iterate.at.scale

    def parts(at: Evaluation, slacks: Array) -> Merit:
        return at.cost, float(np.log(slacks).sum()), np.abs(at.defects)

    def merit(cost: float, logs: float, defects: Array) -> float:
        return float(cost - barrier * logs + np.vdot(penalty, defects))

    recent.append(parts(iterate.at, iterate.slacks))
    length, before = 1.0, max(merit(*earlier) for earlier in recent)
    while length > SHORTEST_STEP:
        wanted = before - 1e-4 * length * (1 - direction.unmet) * direction.decrement
        for trial, slacks in _trials(iterate, direction, length):
            if error < UNTESTED_UNDER or merit(*parts(trial, slacks)) < wanted:
                costates = iterate.costates + length * (direction.costates - iterate.costates)
                duals = np.clip(direction.duals, 1e-8 * barrier / slacks, 1e8 * barrier / slacks)
                return Iterate(trial, costates, slacks, duals, error, error / iterate.error)
        length /= 2
    return None


def _trials(
    iterate: Iterate, direction: Direction, length: float
) -> Iterator[tuple[Evaluation, Array]]:
    """The step with its slacks; then the same with a correction for the dynamics' curvature."""
    at, problem, rows = iterate.at, iterate.at.problem, length * direction.rows
    # Close to the optimum a step is taken, and another follows it unless this is the last.
    trial = Evaluation(
        problem, at.z + rows, CURVED_UNDER > direction.decrement / at.scale > UNTESTED_UNDER
    )
    yield trial, iterate.slacks + problem.slack_changes(rows)
    expected = (1 - length * (1 - direction.unmet)) * at.defects
    rows += direction.system.solve(0 * rows, trial.defects - expected)[0]
    slacks = iterate.slacks + problem.slack_changes(rows)
    if (slacks > 0).all():
        yield Evaluation(problem, at.z + rows), slacks
