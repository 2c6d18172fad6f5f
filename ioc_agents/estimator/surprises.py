"""The optimality conditions of a controller whose arm does not do quite what its model says.

Each step ends a surprise d from where the model said. The controller aimed at the costate of the
state that it expected: λ' − P·d, where P is the curvature of its cost-to-go.
"""

import numpy as np

from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.task import Task
from arm_core.optimal.riccati import sweep
from arm_core.optimal.steps import Horizon, Steps
from ioc_agents.segments import Segment

_FORESIGHT = 1.5  # seconds of the reference after a segment that shape P within it
_SAME_WEIGHTS = 2e-3


class Surprises:
    """Those of one segment, which carries its reference.

    Attributes:
        states: d, (L, 2n). The controller acted on the states as they were measured, so their
            noise belongs here.
    """

    def __init__(self, task: Task, segment: Segment) -> None:
        reference, rows, step = segment.reference, segment.completed, segment.step
        assert reference is not None
        expected = segment.horizon(task, segment.last_position).advance(rows[:-1])[0]
        self.states = rows[1:, : 2 * task.arm.dof] - expected
        ahead = min(_FORESIGHT, (reference.end or np.inf) - segment.time[-1])
        later = segment.time[-1] + np.arange(0, ahead, step)
        time = np.append(segment.time[:-1], later)
        self._horizon = Horizon(task, reference, time, step)
        q, v, _ = reference.at(time)
        torque = batch.torques(task.arm, *reference.at(time + step / 2))
        self._rows = np.vstack([rows[:-1], np.hstack([q, v, torque])[segment.length :]])
        # A thinned step holds several ticks, and the later ones have seen part of its surprise.
        self._unseen = (1 + 1 / segment.thinning) / 2
        self._weights = self._jumps = np.full(1, np.nan)

    def gradients(self, steps: Steps, weights: Array) -> Array:
        """What they add to the Hamiltonian's gradient for each weight, (L, 3n, r)."""
        length, states = self.states.shape
        # P is linear in the weights to second order, so the last passes need no new one.
        if not np.allclose(weights, self._weights, rtol=_SAME_WEIGHTS, atol=0):
            values = _values(self._horizon.linearise(self._rows), weights)[:length]
            jumps = (values @ self.states[:, None, :, None])[..., 0].swapaxes(1, 2)
            self._weights, self._jumps = weights, jumps
        gradients: Array = -steps.jacobian.swapaxes(1, 2) @ self._jumps
        gradients[:, states:] *= self._unseen
        return gradients


def _values(steps: Steps, weights: Array) -> Array:
    """∂P/∂w, (L, r, 2n, 2n), for the cost-to-go's curvature P after each step. P is ∂P/∂w · w.

    The last step is taken to go on for ever.
    """
    from scipy.linalg import solve_discrete_are

    horizon, states = steps.horizon, steps.following.shape[1]
    hessian = steps.hessian(weights + 1e-9 * weights.max())
    last, x, u = (hessian[-1] + hessian[-1].T) / 2, slice(states), slice(states, None)
    dynamics = np.hsplit(steps.jacobian[-1], [states])
    try:
        final = solve_discrete_are(*dynamics, last[x, x], last[u, u], s=last[x, u])
    except ValueError as error:
        raise FloatingPointError(error) from error
    gains = sweep(steps.jacobian, hessian, final)[1]
    feedback = np.eye(len(last), states) - np.pad(gains, ((0, 0), (states, 0), (0, 0)))
    closed, slopes = steps.jacobian @ feedback, (steps.residual_jacobians @ feedback)
    slopes = slopes.transpose(1, 2, 3, 0) * np.sqrt(2 * horizon.quadrature)
    costs = np.einsum(
        "kcij,cr->krij", slopes @ slopes.swapaxes(2, 3), horizon.membership, optimize=True
    )
    values, transition = np.empty_like(costs), closed[-1]
    values[-1] = costs[-1]
    for _ in range(20):  # each turn doubles the horizon
        values[-1] += transition.T @ values[-1] @ transition
        transition = transition @ transition
    for k in reversed(range(1, len(costs))):
        values[k - 1] = costs[k] + closed[k].T @ values[k] @ closed[k]
    return values
