"""The controller against the optimum, and beside computed torque, LQR and MPC.

`python -m benchmarks.control [SECTION ...]` runs the sections named, or all.
"""

import argparse
import contextlib
import itertools
import json
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from adp_controller.paper.actor_critic import INITIAL_GAIN
from arm_core.model.references import Waypoints
from arm_core.optimal.planner import plan
from arm_core.optimal.steps import motion_cost
from arm_learning.experiments import tracking
from arm_learning.tracking import World, run_closed_loop
from benchmarks.common import print_table
from testbed.control_peers import Mpc, optimal_motion
from testbed.control_tasks import TICK, drive, large_starts, pushed, recovery_errors, tracking_task

# Seconds in which each arm's errors die away.
DURATIONS = {"two_link_horizontal": 14.0, "two_link": 7.0, "ur5": 6.0, "panda": 5.0}
HORIZONS = (0.25, 0.5, 1.0, 1.5, 2.0)
STARTS = 6
GOOD_ENOUGH = 1.01  # the cost over the optimum at which MPC counts as equally good
# Crocoddyl's weights on a limit's excess squared: as the judge, and as MPC.
STIFF_BARRIER, MPC_BARRIER = 1e4, 1e3


def restarted(controller):
    controller.reset(0.0, *controller.task.reference.at(0.0)[:2])
    return controller.tick


def computed_torque(task, frequency):
    def torque(now, q, v):
        q_d, v_d, a_d = task.reference.at(now)
        a = a_d + frequency * (frequency * (q_d - q) + 1.6 * (v_d - v))
        return task.arm.inverse_dynamics(q, v, a)

    return torque


def lqr(task, schedule):
    def torque(now, q, v):
        error = np.concatenate(np.subtract((q, v), task.reference.at(now)[:2]))
        feedforward = task.arm.inverse_dynamics(*task.reference.at(now + TICK / 2))
        return (
            feedforward
            - schedule.knots.rows(schedule.optimal, np.array([now + TICK / 2]))[0] @ error
        )

    return torque


def cpu_per_second(controller, motions):
    """Milliseconds of CPU for each second of these motions: every tick, and the planning."""
    seconds = 0.0
    for motion in motions:
        states = list(zip(motion.time.tolist(), motion.position, motion.velocity, strict=True))
        began = time.process_time()
        tick = restarted(controller)
        for state in states:
            tick(*state)
        seconds += time.process_time() - began
    return 1e3 * seconds / sum(motion.time[-1] for motion in motions)


def trained_paper_law(task):
    controller = Controller(replace(task, law="paper"))
    run_closed_loop(controller, *tracking.START, 60)
    controller.law.learning = False
    return controller


def compare(robot):
    """Rows of cost, speed and CPU time for one arm."""
    task, duration = tracking_task(robot), DURATIONS[robot]
    began = time.process_time()
    controller = Controller(task, max_delay=0)
    setup, schedule = time.process_time() - began, controller.law.actor.schedule
    starts, limited = large_starts(task, STARTS), task.arm.dof > 2
    ours = [drive(task, restarted(controller), start, duration) for start in starts]
    by_crocoddyl = [optimal_motion(task, m, limited * STIFF_BARRIER) for m in ours]
    by_planner = [plan(task, start.ravel(), duration).cost for start in starts]
    optima = np.minimum([motion_cost(task, motion) for motion in by_crocoddyl], by_planner)

    def ratios(motions):
        return [motion_cost(task, m) if m else np.inf for m in motions] / optima[: len(motions)]

    def row(name, motions, cpu=None, our_cpu=None):
        if not all(motions):
            return name, "runs away", "", "", "", ""
        speed = max((np.abs(m.velocity) / task.arm.velocity_limit).max() for m in motions)
        costs = (f"{summary(ratios(motions)):.4f}" for summary in (np.mean, np.max))
        times = f"{cpu:.1f}" if cpu else "", f"{cpu / our_cpu:.1f}" if our_cpu else ""
        return name, *costs, f"{speed:.3f}", *times

    def runs(make_policy, count=STARTS):
        return [drive(task, make_policy(), start, duration) for start in starts[:count]]

    yield row(f"default law, ready in {setup:.2f} s", ours, cpu_per_second(controller, ours))
    for horizon in HORIZONS if robot != "two_link_horizontal" else ():
        mpc = Mpc(task, schedule, horizon, duration, limited * MPC_BARRIER)
        motions = runs(mpc.policy)
        cpu = 1e3 * mpc.seconds / (STARTS * duration)
        yield row(f"MPC, {horizon:g} s", motions, cpu, cpu_per_second(controller, ours))
        if ratios(motions).mean() <= GOOD_ENOUGH:
            break
    best = min((1, 2, 3, 4), key=lambda f: ratios(runs(lambda: computed_torque(task, f), 1))[0])
    tuned = runs(lambda: computed_torque(task, best))
    yield row(f"computed torque, tuned to {best:g} rad/s", tuned)
    yield row("time-varying LQR", runs(lambda: lqr(task, schedule)))
    if robot == "two_link_horizontal":
        paper = trained_paper_law(task)
        yield row("the paper's law", runs(lambda: restarted(paper)))
    yield row("after a push, untrained", [pushed(controller, *s, duration) for s in starts])
    began = time.process_time()
    controller.train()
    name = f"after a push, trained in {time.process_time() - began:.0f} s"
    yield row(name, [pushed(controller, *s, duration) for s in starts])


def cost_and_speed(robot):
    costs = ("Mean cost over the optimum", "Worst", "Top speed over its limit")
    header = ("Controller", *costs, "CPU, ms a second", "Times ours")
    print_table(f"Cost and speed: {robot}", header, compare(robot))


def imperfect_world(robot):
    task = tracking_task(robot)
    controller, (start,) = Controller(task), large_starts(task, 1)
    near = 0.8 * np.array(task.reference.at(0.0)[:2]) + 0.2 * start
    row = [robot]
    for world in (World(mass_scale=1.2, velocity_noise=0.01), World(delay=2, loss=0.05)):
        run = run_closed_loop(controller, *near, DURATIONS[robot] + 4, world)
        errors = (run.position - task.reference.at(run.time)[0])[-2000:]
        row.append(f"{np.sqrt((errors**2).mean(axis=0)).max():.4f}")

    def timed(work, *arguments):
        began = time.thread_time()
        work(*arguments)
        return time.thread_time() - began

    motion, seconds = pushed(controller, *start, 1.0), []
    pushed(controller, *start, 0.0)
    for state in zip(motion.time[1:], motion.position[1:], motion.velocity[1:], strict=True):
        seconds.append((timed(controller.prepare), timed(controller.tick, *state)))
    between, answers = 1e6 * np.transpose(seconds)
    times = np.arange(3600.0)
    path = Waypoints(times, task.reference.at(times / 5)[0])
    restarted(controller)
    controller.follow(path)
    ticks = 0
    while not controller.law.ready:
        controller.tick(TICK * ticks, *path.at(TICK * ticks)[:2])
        ticks += 1
    spans = (np.median(answers), np.quantile(answers, 0.99), between.max())
    return [*row, *(f"{span:.0f}" for span in spans), f"{TICK * ticks:.2f}"]


def robustness():
    header = (
        "Arm",
        "RMS error (rad): 20% more mass, noisy velocities",
        "RMS error (rad): 2 ticks of delay, 5% lost",
        "µs from state to torque after a push: median",
        "99th percentile",
        "Longest `prepare` (µs)",
        "Seconds until an hour's trajectory has its gains",
    )
    print_table(
        "An imperfect world",
        header,
        map(imperfect_world, ("two_link_horizontal", "two_link", "panda")),
    )


def accuracy():
    def rows():
        for robot, size in itertools.product(("two_link", "ur5"), (0.005, 0.05, 0.2)):
            task, found = tracking_task(robot), []
            for seed in range(3 if robot == "two_link" else 1):
                controller = Controller(task, max_delay=0, excitation=Excitation(10, size, seed))
                run = run_closed_loop(controller, *task.reference.at(0.0)[:2], 25)
                found.append(recovery_errors(task, run.demonstrations()))
            yield robot, size, *(f"{error:.2%}" for error in np.mean(found, axis=0))

    header = ("Arm", "Displacement (rad)", "Overall error", "Worst weight")
    print_table("Weights learned from the default law's motions", header, rows())


def published_weights():
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(None):
        tracking.run(Path(folder))
        outcome = json.loads(Path(folder, "tracking.json").read_text())
    misses = (f"{outcome['relative_error'][key]:.2%}" for key in ("continuous", "sampled"))
    header = ("In continuous time", "At 500 Hz", "Cost of the policy learned at 500 Hz")
    rows = [(*misses, outcome["policy_cost"])]
    print_table("Distance from the 23 published weights", header, rows)


def unexcited_hour():
    task = tracking_task("two_link_horizontal", law="paper")
    controller = Controller(task, rate=100)
    run = run_closed_loop(controller, *tracking.START, 3630)
    error = np.abs(run.position - task.reference.at(run.time)[0])[-5000:].max()
    largest = np.linalg.eigvalsh(controller.law.weights.gain).max() / INITIAL_GAIN
    header = ("Largest eigenvalue of Γ over its first", "Final error (rad)", "Diverged")
    rows = [(largest, error, bool(controller.divergence))]
    print_table("The paper's law, at 100 Hz, an hour after the probe", header, rows)


SECTIONS = {
    **{robot: partial(cost_and_speed, robot) for robot in DURATIONS},
    "robustness": robustness,
    "accuracy": accuracy,
    "paper": published_weights,
    "hour": unexcited_hour,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    for section in parser.parse_args().sections or SECTIONS:
        SECTIONS[section]()
