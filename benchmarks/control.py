"""The controller against the optimum, and beside computed torque, LQR and MPC.

`python -m benchmarks.control [SECTION ...]` runs the sections named, or all.
"""

import argparse
import contextlib
import json
import os
import statistics
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from adp_controller.paper.constants import INITIAL_GAIN
from arm_core.model.motion import Motion
from arm_core.model.references import Waypoints
from arm_learning.experiments import tracking
from arm_learning.tracking import World, motion_cost, run_closed_loop
from arm_sim.plant import Plant
from benchmarks.common import print_table
from testbed.control_peers import Mpc, optimal_motion
from testbed.control_tasks import large_starts, recovery_errors, tracking_task

TICK = 0.002
# Seconds in which each arm's errors die away.
DURATIONS = {"two_link_horizontal": 14.0, "two_link": 7.0, "ur5": 6.0, "panda": 5.0}
HORIZONS = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
STARTS = 6


def drive(task, torque, start, duration) -> Motion | None:
    """Run a function of (time, q, v) on the plant; None if the arm runs away."""
    plant, rows = Plant(task.arm, *start), []
    times = TICK * np.arange(round(duration / TICK) + 1)
    for now in times.tolist():
        if not np.abs(plant.velocity).max() < 100:
            return None
        plant.command(torque(now, plant.position, plant.velocity))
        rows.append((plant.position, plant.velocity, plant.torque))
        plant.step(TICK)
    return Motion(times, *np.swapaxes(rows, 0, 1))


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


def tick_seconds(controller, motion, prepared=False):
    """The median time of a tick over the first second of a motion, where errors are large."""
    tick, seconds = restarted(controller), []
    for state in zip(motion.time[:500].tolist(), motion.position, motion.velocity, strict=False):
        start = time.perf_counter()
        tick(*state)
        seconds.append(time.perf_counter() - start)
        if prepared:
            controller.prepare()
    return statistics.median(seconds)


def trained_paper_law(task):
    controller = Controller(replace(task, law="paper"))
    run_closed_loop(controller, *tracking.START, 60)
    controller.law.learning = False
    return controller


def compare(robot):
    """Rows of cost and time for one arm."""
    task, duration = tracking_task(robot), DURATIONS[robot]
    began = time.process_time()
    controller = Controller(task, max_delay=0)
    training = time.process_time() - began
    starts = large_starts(task, STARTS)
    ours = [drive(task, restarted(controller), start, duration) for start in starts]
    optima = np.array([motion_cost(task, optimal_motion(task, motion)) for motion in ours])

    def ratio(make_policy, count=STARTS):
        motions = (drive(task, make_policy(), start, duration) for start in starts[:count])
        return np.mean([motion_cost(task, m) if m else np.inf for m in motions] / optima[:count])

    ratios = [motion_cost(task, motion) for motion in ours] / optima
    name = f"default law, trained in {training:.0f} s"
    yield name, f"{ratios.mean():.4f}", f"{1e6 * tick_seconds(controller, ours[0]):.0f}", ""
    best = min((1, 1.5, 2, 3, 4), key=lambda f: ratio(lambda: computed_torque(task, f), 1))
    tuned = ratio(lambda: computed_torque(task, best))
    yield f"computed torque, tuned to {best:g} rad/s", f"{tuned:.4f}", "", ""
    linear = ratio(lambda: lqr(task, controller.law.policy.schedule))
    yield "time-varying LQR", f"{linear:.4f}", "", ""
    if task.arm.dof == 2:
        paper = trained_paper_law(task)
        cost = "diverges" if paper.divergence else f"{ratio(lambda: restarted(paper)):.4f}"
        yield "the paper's law", cost, "", ""
    for horizon in HORIZONS if robot in ("two_link", "ur5") else ():
        mpc = Mpc(task, controller.law.policy.schedule, horizon, duration)
        cost, seconds = ratio(mpc.policy, 2), statistics.median(mpc.seconds)
        factor = seconds / tick_seconds(controller, ours[0])
        name = (
            f"MPC, {horizon:g} s, on two starts where the default law has {ratios[:2].mean():.4f}"
        )
        yield name, f"{cost:.4f}", f"{1e6 * seconds:.0f}", f"{factor:.0f}"
        if cost <= ratios[:2].mean() + 0.002:
            break


def cost_and_speed(robot):
    header = ("Controller", "Mean cost over the optimum", "µs a tick", "Times our tick")
    print_table(f"Cost and speed: {robot}", header, compare(robot))


def imperfect_world(robot):
    task = tracking_task(robot)
    controller, (start,) = Controller(task, max_delay=0), large_starts(task, 1)
    near = 0.8 * np.array(task.reference.at(0.0)[:2]) + 0.2 * start
    row = [robot]
    for world in (World(mass_scale=1.2, velocity_noise=0.01), World(delay=2, loss=0.05)):
        controller = Controller(task) if world.delay and task.arm.dof > 2 else controller
        run = run_closed_loop(controller, *near, DURATIONS[robot] + 4, world)
        errors = (run.position - task.reference.at(run.time)[0])[-2000:]
        row.append(f"{np.sqrt((errors**2).mean(axis=0)).max():.4f}")

    motion = drive(task, restarted(controller), start, 1.0)
    row.append(f"{1e6 * tick_seconds(controller, motion, prepared=True):.0f}")
    times = np.arange(3600.0)
    path = Waypoints(times, task.reference.at(times / 5)[0])
    restarted(controller)
    work = [lambda: controller.follow(path)]
    work += [lambda t=t: controller.tick(t, *path.at(t)[:2]) for t in TICK * np.arange(1000)]
    seconds = []
    for step in work:
        began = time.thread_time()
        step()
        seconds.append(time.thread_time() - began)
    return [*row, f"{1e6 * max(seconds):.0f}"]


def robustness():
    header = (
        "Arm",
        "RMS error (rad): 20% more mass, noisy velocities",
        "RMS error (rad): 2 ticks of delay, 5% lost",
        "µs from state to torque, after `prepare`",
        "Longest step (µs) while taking on an hour's trajectory",
    )
    print_table(
        "An imperfect world",
        header,
        map(imperfect_world, ("two_link_horizontal", "two_link", "panda")),
    )


def accuracy():
    def rows():
        task = tracking_task("two_link")
        for size in (0.005, 0.05, 0.2):
            found = []
            for seed in range(3):
                controller = Controller(task, max_delay=0, excitation=Excitation(10, size, seed))
                run = run_closed_loop(controller, *task.reference.at(0.0)[:2], 25)
                found.append(recovery_errors(task, run.demonstrations()))
            yield size, *(f"{error:.2%}" for error in np.mean(found, axis=0))

    header = ("Displacement (rad)", "Overall error", "Worst weight")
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
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for section in parser.parse_args().sections or SECTIONS:
            SECTIONS[section]()
