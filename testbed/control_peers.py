"""Crocoddyl as the judge of the optimum, and as a model-predictive controller."""

from time import process_time

import crocoddyl
import numpy as np

from arm_core.model import batch
from arm_core.model.motion import Motion
from arm_core.model.task import Task

NODE = 0.01


class _Friction(crocoddyl.ActuationModelAbstract):
    """Crocoddyl's dynamics have no joint friction of their own."""

    def __init__(self, state, arm):
        super().__init__(state, arm.dof)
        self.arm = arm

    def calc(self, data, x, u):
        data.tau[:] = u - self.arm.friction(x[self.nu :])

    def calcDiff(self, data, x, u):
        data.dtau_dx[:, self.nu :] = -np.diag(self.arm.friction_slope(x[self.nu :]))
        data.dtau_du[:] = np.eye(self.nu)


def node_models(task: Task, count: int, step: float, accurate: bool, barrier: float = 0.0):
    """A model of each step: RK4 if `accurate`, or else Euler without friction, which is cheaper.

    Args:
        barrier: The weight on the square of each excess over a position or speed limit.
    """
    arm, n = task.arm, task.arm.dof
    state = crocoddyl.StateMultibody(arm.model)
    rubs = arm.has_friction and accurate
    actuation = _Friction(state, arm) if rubs else crocoddyl.ActuationModelFull(state)
    limits = np.array(
        [[arm.lower_limit, -arm.velocity_limit], [arm.upper_limit, arm.velocity_limit]]
    )
    bounds = crocoddyl.ActivationBounds(*limits.reshape(2, -1).clip(-1e3, 1e3))
    excess = crocoddyl.CostModelResidual(
        state,
        crocoddyl.ActivationModelQuadraticBarrier(bounds),
        crocoddyl.ResidualModelState(state, np.zeros(2 * n), n),
    )
    times = step * np.arange(count)
    states = np.hstack(task.reference.at(times + accurate * step / 2)[:2])
    torques = batch.torques(arm, *task.reference.at(times + step / 2))
    weights = 2 * task.cost.weights  # Crocoddyl halves its squares
    nodes = []
    for x_d, u_d in zip(states, torques, strict=True):
        costs = crocoddyl.CostModelSum(state, n)
        for name, weight, residual in (
            ("torque", weights[:n], crocoddyl.ResidualModelControl(state, u_d)),
            ("state", weights[n:], crocoddyl.ResidualModelState(state, x_d, n)),
        ):
            activation = crocoddyl.ActivationModelWeightedQuad(weight)
            costs.addCost(name, crocoddyl.CostModelResidual(state, activation, residual), 1.0)
        if barrier:
            costs.addCost("limits", excess, 2 * barrier)
        dynamics = crocoddyl.DifferentialActionModelFreeFwdDynamics(state, actuation, costs)
        dynamics.armature = np.full(n, 1e-12)  # without one, 3.2.1 can give wrong accelerations
        if accurate:
            nodes.append(crocoddyl.IntegratedActionModelRK(dynamics, crocoddyl.RKType.four, step))
        else:
            nodes.append(crocoddyl.IntegratedActionModelEuler(dynamics, step))
    return nodes, torques


def _solver(start, nodes):
    last = nodes[-1].differential
    nothing = crocoddyl.CostModelSum(last.state, last.nu)
    free_end = crocoddyl.IntegratedActionModelEuler(type(last)(last.state, last.actuation, nothing))
    problem = crocoddyl.ShootingProblem(start, nodes[:-1], free_end)
    problem.nthreads = 1
    return crocoddyl.SolverFDDP(problem)


def optimal_motion(task: Task, guess: Motion, barrier: float = 0.0) -> Motion:
    """The optimum from the guess's start: the better of a solve from it and one from scratch."""
    time = NODE * np.arange(round(guess.time[-1] / NODE) + 1)
    nodes, torques = node_models(task, len(time), NODE, True, barrier)
    rows = np.round(time / guess.step).astype(int)
    guessed = np.hstack([guess.position, guess.velocity])[rows]
    solver = _solver(guessed[0], nodes)
    solver.th_stop = 1e-5
    on_reference = np.hstack(task.reference.at(time)[:2])
    found = []
    for states, controls in ((guessed, guess.effort[rows]), (on_reference, torques)):
        if solver.solve(list(states), list(controls[:-1]), 100) or solver.isFeasible:
            found.append((solver.cost, np.array(solver.xs), np.array([*solver.us, torques[-1]])))
    _, states, controls = min(found, key=lambda solution: solution[0])
    return Motion(time, *np.hsplit(states, 2), controls)


class Mpc:
    """One warm-started iteration for each node, on Euler steps: the cheapest form of MPC.

    Its terminal cost is the Riccati value, which makes short horizons as good as they can be.
    Its first solve runs to convergence, and only the solver's calls are timed. Between nodes it
    applies the solver's feedback gain at the plant's rate.
    """

    def __init__(self, task: Task, schedule, horizon: float, duration: float, barrier: float):
        self.count = round(horizon / NODE)
        total = self.count + round(duration / NODE) + 2
        self.nodes, self.torques = node_models(task, total, NODE, False, barrier)
        self.task, self.schedule = task, schedule
        self.seconds = 0.0

    def _terminal(self, node: int):
        n, end = self.task.arm.dof, np.array([NODE * (node + self.count)])
        value = self.schedule.knots.rows(self.schedule.value, end)[0]
        curvature = self.task.cost.weights.max() * (value + value.T)
        slope = -curvature @ np.hstack(self.task.reference.at(end)[:2])[0]
        none, zero = np.zeros((2 * n, n)), np.zeros(2 * n)
        return crocoddyl.ActionModelLQR(
            np.eye(2 * n), none, curvature, np.eye(n), none, zero, slope, zero[:n]
        )

    def policy(self):
        """A function of (time, q, v) for one run from time 0."""
        solver, done = None, -1

        def torque(time, q, v):
            nonlocal solver, done
            node, state = int(time / NODE + 1e-6), np.concatenate([q, v])
            if solver is None:
                solver = _solver(state, self.nodes[: self.count + 1])
                solver.problem.terminalModel = self._terminal(0)
                guess = np.hstack(self.task.reference.at(NODE * np.arange(self.count + 1))[:2])
                start = process_time()
                solver.solve(list(guess), list(self.torques[: self.count]), 100)
                self.seconds += process_time() - start
            elif node > done:
                states, controls = solver.xs.tolist(), solver.us.tolist()
                solver.problem.circularAppend(self.nodes[node + self.count - 1])
                solver.problem.x0, solver.problem.terminalModel = state, self._terminal(node)
                states = [state, *(x.copy() for x in states[2:]), states[-1].copy()]
                controls = [*(u.copy() for u in controls[1:]), self.torques[node + self.count - 1]]
                start = process_time()
                solver.solve(states, controls, 1)
                self.seconds += process_time() - start
            done = node
            share = time / NODE - node
            planned = (1 - share) * solver.xs[0] + share * solver.xs[1]
            return solver.us[0] - solver.K[0] @ (state - planned)

        return torque
