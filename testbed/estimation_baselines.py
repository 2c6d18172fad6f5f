"""Other ways to learn the weights. Each fixes the first, the torque's, to 1."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.linalg import splu

from arm_core.optimal.riccati import extremals
from ioc_agents.constraint import eliminate_costates


def _linearise(task, segment, rows):
    return segment.horizon(task, segment.last_position).linearise(rows[:-1])


def _solve(matrices):
    stack = np.vstack(matrices)
    return np.concatenate([[1.0], np.linalg.lstsq(stack[:, 1:], -stack[:, 0], rcond=None)[0]])


def inverse_kkt(task, segments):
    """Least squares on all optimality conditions, with missing channels from smoothed ones."""
    return _solve(
        [eliminate_costates(_linearise(task, s, s.completed), s.saturated) for s in segments]
    )


def recovery_matrix(task, segments):
    """Jin et al.: the costate equation holds exactly, and the last costate is free."""
    matrices = []
    for segment in segments:
        steps = _linearise(task, segment, segment.completed)
        states, count = steps.jacobian.shape[1], steps.gradients.shape[2]
        costate, rows = np.eye(states, states + count), []
        for jacobian, gradient in zip(steps.jacobian[::-1], steps.gradients[::-1], strict=True):
            both = jacobian.T @ costate + np.pad(gradient, ((0, 0), (states, 0)))
            costate = both[:states]
            rows.append(both[states:])
        matrices.append(np.linalg.qr(np.vstack(rows), mode="r")[states:, states:])
    return _solve(matrices)


def projected_kkt(task, segments):
    """Inverse KKT on the nearest motions that obey the dynamics."""
    return inverse_kkt(task, [replace(s, completed=_project(task, s)) for s in segments])


def _project(task, segment):
    rows, seen = segment.completed.copy(), np.isfinite(segment.measured).ravel()
    length, width = segment.length, rows.shape[1]
    states = 2 * width // 3
    following = sparse.kron(sparse.eye(length, length + 1, 1), np.eye(states, width))
    for _ in range(2):
        steps = _linearise(task, segment, rows)
        shape = (length * states, rows.size)
        blocks = (steps.jacobian, np.arange(length), np.arange(length + 1))
        dynamics = sparse.bsr_matrix(blocks, shape) - following
        system = sparse.bmat([[sparse.diags(seen + 1e-9), dynamics.T], [dynamics, None]], "csc")
        misses = (np.nan_to_num(segment.measured - rows), rows[1:, :states] - steps.following)
        change = splu(system).solve(np.concatenate([miss.ravel() for miss in misses]))
        rows += change[: rows.size].reshape(rows.shape)
    return rows


def bilevel(task, segments):
    """Gauss-Newton on the distance to the optimal motions from the measured first states.

    It is told what the others are not: that the motions end with the problem, at no final cost.
    """
    weights = np.abs(inverse_kkt(task, segments))
    fits = [(segment.completed.copy(), None) for segment in segments]
    for _ in range(6):
        slopes, misses = [], []
        for index, segment in enumerate(segments):
            rows, costates, slope = _optimum(task, segment, weights, *fits[index])
            fits[index], seen = (rows, costates), np.isfinite(segment.measured)
            slopes.append(slope[seen][:, 1:])
            misses.append((segment.measured - rows)[seen])
        change = np.linalg.lstsq(np.vstack(slopes), np.concatenate(misses), rcond=None)[0]
        weights[1:] = np.maximum(weights[1:] + change, weights[1:] / 3)
    return weights


def _optimum(task, segment, weights, rows, costates):
    """Newton's method on the optimal control problem, and the optimum's slopes in the weights."""
    states = 2 * task.arm.dof
    for _ in range(6):
        steps = _linearise(task, segment, rows)
        hessian = steps.hessian(weights)
        if costates is not None:
            hessian += steps.curvature(weights, costates)
        gradients = np.dstack([steps.gradients, steps.gradients @ weights])
        defects = steps.following - rows[1:, :states]
        family = extremals(steps.jacobian, hessian, defects, gradients, np.zeros(states))
        last = family.curvatures[-1] @ family.rows[-1, :states] + family.slopes[-1]
        mix = np.eye(last.shape[1])[:, 2 * states :]
        mix[states : 2 * states] = -np.linalg.solve(last[:, states : 2 * states], last @ mix)
        changes, costates = family.rows @ mix, family.costates(mix[:, -1])
        rows = rows + changes[..., -1]
        if np.abs(changes[..., -1]).max() < 1e-3:
            break
    return rows, costates, changes[..., :-1]
