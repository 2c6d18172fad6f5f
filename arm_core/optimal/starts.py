"""Where the iteration begins: at a rough guess, or at the optimum on a coarser grid."""

from collections.abc import Iterator

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.references import Goal, Reference
from arm_core.optimal.problem import Iterate, Problem


def guesses(problem: Problem) -> Iterator[Iterate]:
    """Go to the reference; sink under gravity; stay. Any of them may lead to the lowest cost."""
    here = problem.start[: problem.task.arm.dof]
    yield _approach(problem, problem.task.reference, rate=2.0)
    if not np.allclose(below := _sunken(problem, here), here):
        yield _approach(problem, Goal(below), rate=0.7)
    yield _approach(problem, Goal(here), rate=2.0)


def refined(problem: Problem, coarse: Iterate) -> Iterate:
    """The coarse optimum and its multipliers, interpolated. Torques belong to a step's middle."""
    source, states = coarse.at.problem, len(problem.start)
    middles = (source.time[:-1] + source.step / 2, problem.time + problem.step / 2)

    def finer(z: Array) -> Array:
        x = _interpolate(z[:, :states], source.time, problem.time)
        return np.hstack([x, _interpolate(z[:-1, states:], *middles)])

    fresh = _centred(problem, finer(coarse.at.z), inset=2e-3, gap=1e-3)
    forces = finer(source.scatter(source.sides * coarse.duals)) * (problem.step / source.step)
    duals = np.maximum(fresh.duals, problem.slack_changes(forces))
    costates = _interpolate(coarse.costates, source.time, problem.time)
    return Iterate(fresh.at, costates, fresh.slacks, duals, error=1e-3)


def _sunken(problem: Problem, q: Array) -> Array:
    """A pose of low potential energy, found by sliding downhill from q."""
    for stride in np.linspace(0.3, 0.01, 30):
        slope = problem.task.arm.gravity(q)
        q = q - stride * slope / (np.linalg.norm(slope) + 1e-6)
    return np.clip(q, problem.bounds.lower, problem.bounds.upper)


def _approach(problem: Problem, target: Reference, rate: float) -> Iterate:
    """A critically damped approach to `target`, at `rate` per second."""
    time, (q, v, a) = problem.time[:, None], target.at(problem.time)
    error, error_rate = problem.start.reshape(2, -1) - [q[0], v[0]]
    slope, decay = error_rate + rate * error, np.exp(-rate * time)
    line = error + slope * time
    q = q + decay * line
    v = v + decay * (slope - rate * line)
    a = a + decay * rate * (rate * line - 2 * slope)
    z = np.hstack([q, v, batch.torques(problem.task.arm, q, v, a)])
    return _centred(problem, z, inset=0.02, gap=0.1)


def _centred(problem: Problem, z: Array, inset: float, gap: float) -> Iterate:
    """Move z inside its bounds by `inset` of their range, and spread a duality gap evenly."""
    lower, upper = problem.box
    margin = inset * np.nan_to_num(upper - lower, posinf=1.0)
    at = problem.evaluate(np.clip(z, lower + margin, upper - margin))
    slacks = problem.slack_changes(at.z) - problem.sides * problem.edges
    return Iterate(at, np.zeros_like(at.defects), slacks, gap * at.scale / (len(slacks) * slacks))


def _interpolate(rows: Array, old_times: Array, new_times: Array) -> Array:
    return np.column_stack([np.interp(new_times, old_times, column) for column in rows.T])
