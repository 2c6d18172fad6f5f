"""The planner beside Crocoddyl's BoxFDDP and CasADi with IPOPT: cost and time."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import crocoddyl
import numpy as np

import arm_learning as al
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.optimal.steps import Horizon
from benchmarks.common import print_table
from testbed import control_peers, outside_solver

STEP, STIFFNESS = 0.01, 1e5
DURATIONS = (2, 6, 20, 60)
UPRIGHT, UR5, PANDA = [np.pi / 2, 0], [0, -1.2, 1.2, -1, -1, 0], [0, -0.3, 0, -2, 0, 1.8, 0.8]
WEAK_PANDA = [20, 30, 20, 30, 3, 4, 2]


@dataclass(frozen=True)
class Case:
    """Starts at rest, up to `spread` from the goal in each joint."""

    label: str
    robot: str
    goal: list[float]
    position_weight: float
    spread: float
    duration: float
    starts: int
    torque_limit: list[float] | None = None
    with_ipopt: bool = True  # it is too slow for long plans of six or seven joints

    def task(self) -> Task:
        """Only what all three solvers can state: torque limits, and no friction."""
        weights = {"torque_error": 1, "position": self.position_weight, "velocity": 2}
        cost = [{"feature": name, "weight": weight} for name, weight in weights.items()]
        task = al.make_task({"robot": self.robot, "reference": {"goal": self.goal}, "cost": cost})
        arm = task.arm
        arm.lower_limit[:], arm.upper_limit[:], arm.velocity_limit[:] = -np.inf, np.inf, np.inf
        arm.damping[:], arm.dry_friction[:], arm.has_friction = 0, 0, False
        arm.torque_limit[:] = self.torque_limit or arm.torque_limit
        return task


CASES = (
    Case("2 joints, near, 5 s", "two_link", UPRIGHT, 100, 0.5, 5, 6),
    Case("2 joints, far, 5 s", "two_link", UPRIGHT, 100, 3, 5, 6),
    Case("2 joints, saturated, 4 s", "two_link", UPRIGHT, 1000, 2.5, 4, 6, [25, 10]),
    Case("UR5, 2 s", "ur5", UR5, 100, 0.8, 2, 6, with_ipopt=False),
    Case("Panda, 2 s", "panda", PANDA, 100, 0.6, 2, 6, with_ipopt=False),
    Case("Panda, saturated, 2 s", "panda", PANDA, 1000, 0.6, 2, 6, WEAK_PANDA, with_ipopt=False),
    Case("Panda, 0.2 s", "panda", PANDA, 100, 0.6, 0.2, 2),
)


def ours(task: Task, starts: np.ndarray, duration: float) -> tuple[list[Motion], float]:
    """Through the Python API, set-up included. Imports and reading the meshes are not."""
    al.plan(task, task.reference.at(0.0)[0], STEP)
    return _timed(lambda: [al.plan(task, start, duration).motion for start in starts])


def box_fddp(
    task: Task, starts: np.ndarray, duration: float, rest: bool = True
) -> tuple[list[Motion], float]:
    """RK4 nodes, from the smooth approach that IPOPT starts from too. Set-up is not timed.

    The solver has no equality constraints, so a stiff cost on the last velocity brings it to rest.
    """
    arm, goal = task.arm, task.reference.at(0.0)[0]
    times = STEP * np.arange(round(duration / STEP) + 1)
    node = control_peers.node_models(task, 1, STEP, accurate=True)[0][0]
    node.u_lb, node.u_ub = -arm.torque_limit, arm.torque_limit
    final = crocoddyl.CostModelSum(node.state, arm.dof)
    speeds = crocoddyl.ActivationModelWeightedQuad(np.repeat([0.0, 1.0], arm.dof))
    residual = crocoddyl.ResidualModelState(node.state, np.zeros(2 * arm.dof), arm.dof)
    if rest:
        final.addCost("rest", crocoddyl.CostModelResidual(node.state, speeds, residual), STIFFNESS)
    free = crocoddyl.DifferentialActionModelFreeFwdDynamics(
        node.state, node.differential.actuation, final
    )
    end = crocoddyl.IntegratedActionModelEuler(free, 0.0)
    problem = crocoddyl.ShootingProblem(np.zeros(2 * arm.dof), [node] * (len(times) - 1), end)
    solver = crocoddyl.SolverBoxFDDP(problem)
    solver.th_stop = 1e-7

    def solve(start: np.ndarray) -> Motion:
        path = goal + np.outer(np.exp(-2 * times), start - goal)
        states = np.hstack([path, 0 * path])
        torques = [np.clip(arm.gravity(q), node.u_lb, node.u_ub) for q in path[:-1]]
        problem.x0 = states[0]
        solver.solve(list(states), torques, 200)
        return Motion(times, *np.hsplit(np.array(solver.xs), 2), np.array([*solver.us, 0 * goal]))

    return _timed(lambda: [solve(start) for start in starts])


def ipopt(task: Task, starts: np.ndarray, duration: float) -> tuple[list[Motion], float]:
    """Exact second derivatives. Building them is not timed."""
    problem, limit = (
        outside_solver.Problem(task, round(duration / STEP), STEP),
        task.arm.torque_limit,
    )
    return _timed(lambda: [problem.solve(q, task.reference, limit, rest=True)[0] for q in starts])


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    before = time.process_time()
    return work(), time.process_time() - before


def cost_of(task: Task, motion: Motion) -> float:
    """Every solver's answer is priced alike. It is infinite unless it keeps the constraints."""
    rows = np.hstack([motion.position, motion.velocity, motion.effort])
    steps = Horizon(task, task.reference, motion.time[:-1], STEP).linearise(rows[:-1])
    defect = np.abs(steps.following - rows[1:, : 2 * task.arm.dof]).max()
    resting = np.abs(motion.velocity[-1]).max() < 1e-3
    obeys = (
        defect < 1e-5
        and resting
        and (np.abs(motion.effort[:-1]) <= task.arm.torque_limit + 1e-6).all()
    )
    return float(steps.features.sum(axis=0) @ task.cost.weights) if obeys else np.inf


def comparisons() -> Iterator[list[object]]:
    """For each case: seconds for a plan, and the worst cost over the best that anyone found."""
    for case in CASES:
        task, random = case.task(), np.random.default_rng(1)
        starts = case.goal + random.uniform(-case.spread, case.spread, (case.starts, task.arm.dof))
        solvers = (ours, box_fddp, ipopt) if case.with_ipopt else (ours, box_fddp)
        runs = [solver(task, starts, case.duration) for solver in solvers]
        not_run = ["not run"] * (not case.with_ipopt)
        costs = np.array([[cost_of(task, motion) for motion in motions] for motions, _ in runs])
        seconds = [total / case.starts for _, total in runs]
        free_end = box_fddp(task, starts, case.duration, rest=False)[1] / case.starts
        worst = (costs / costs.min(axis=0)).max(axis=1)
        yield [
            case.label,
            *(f"{s:.3f}" for s in seconds),
            *not_run,
            f"{min(seconds[1:]) / seconds[0]:.1f}",
            f"{free_end / seconds[0]:.1f}",
            *(f"{ratio:.6f}" if np.isfinite(ratio) else "failed" for ratio in worst),
            *not_run,
        ]


def scaling() -> Iterator[list[object]]:
    """The planner alone, with friction and all of the URDF's limits."""
    for case in (CASES[0], CASES[4]):
        task = al.make_task(case.task().describe())
        start = np.add(case.goal, 0.3)
        seconds = (_timed(partial(al.plan, task, start, d))[1] for d in DURATIONS)
        yield [case.robot, *(f"{s:.2f}" for s in seconds)]


def peak_memory(duration: float) -> float:
    """The megabytes of a new process that plans for the Panda."""
    content, start = CASES[4].task().describe(), np.add(PANDA, 0.3).tolist()
    program = (
        f"import arm_learning as al; al.plan(al.make_task({content!r}), {start}, {duration}); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", program])) * 1024 / 1e6


def main() -> None:
    """Print the tables."""
    logging.disable(logging.WARNING)
    solvers = ("ours", "Crocoddyl", "IPOPT")
    header = [
        "case",
        *(f"{name}, s" for name in solvers),
        "faster than the best peer",
        "than Crocoddyl with a free end",
        *(f"{name}, cost" for name in solvers),
    ]
    print_table("Time for a plan, and worst cost over the best", header, comparisons())
    header = ["arm", *(f"{duration} s of motion" for duration in DURATIONS)]
    print_table("Seconds for longer plans", header, scaling())
    print(f"\nA 60 s plan for the Panda takes {peak_memory(60):.0f} MB, imports included.")


if __name__ == "__main__":
    main()
