"""Policy evaluation: the costate λ = ∇V along rollouts, and the torque that is greedy for it."""

from collections.abc import Iterator

import numpy as np

from adp_controller.rollout import riccati
from adp_controller.rollout.policy import Policy, apply
from adp_controller.rollout.riccati import transposed
from adp_controller.rollout.simulation import Step
from arm_core.arrays import Array
from arm_core.model import batch


def improvements(policy: Policy, steps: list[Step], end: Array) -> Iterator[tuple[Array, Array]]:
    """For each step, last first: the greedy μ, and the cost that it would save.

    The sweep starts from λ = 2Pe at the times `end`. It carries ∇²V along with λ, so that each
    torque allows for the improvement of all later ones: a Gauss-Newton step towards the optimum.
    """
    arm, tick, limit = policy.design.arm, policy.design.tick, policy.design.torque_limit
    n, states = arm.dof, 2 * arm.dof
    curvature = policy.schedule.knots.rows(policy.schedule.value, end)
    costate = apply(curvature, steps[-1].path[2, :, :states])  # both are halved throughout
    for target, _, path, weights, _ in reversed(steps):
        e_q, e_v, feedback = np.split(path[1], 3, axis=1)
        torque = target.torque + feedback
        jacobian = batch.linearise(arm, target.position + e_q, target.velocity + e_v, torque)[1]
        half, whole = riccati.flows(jacobian, tick)
        transition, hessian = riccati.discretise(half, whole, weights, tick)
        first, middle, last = tick / 6 * apply(weights, path)
        gradient = first + 4 * apply(transposed(half), middle) + apply(transposed(whole), last)
        gradient += apply(transposed(transition), costate)
        hessian += transposed(transition) @ curvature @ transition

        inner = hessian[:, states:, states:]
        pulls = np.concatenate([hessian[:, states:, :states], gradient[:, states:, None]], axis=2)
        answer = np.linalg.solve(inner, pulls)
        change = -answer[..., -1]
        free = (np.abs(torque) < limit * (1 - 1e-9)) | (change * torque < 0)
        if not free.all():
            # A torque that presses on its limit stays there, and the others make up for it.
            pinned = np.where(free[:, :, None] & free[:, None], inner, np.eye(n))
            answer = np.linalg.solve(pinned, pulls * free[..., None])
            change = np.where(free, -answer[..., -1], change)
        yield feedback + change, np.einsum("ni,ni->n", answer[..., -1], pulls[..., -1])

        taken = hessian[:, :states, states:] @ answer
        costate = gradient[:, :states] - taken[..., -1]
        curvature = hessian[:, :states, :states] - taken[..., :-1]
        curvature = (curvature + transposed(curvature)) / 2
