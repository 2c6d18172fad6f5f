"""The estimator's time, from motions to intervals, on small and large inputs."""

import statistics
import time
import timeit

import numpy as np

from arm_core.optimal.planner import plan
from arm_core.task_file import make_task
from arm_learning.report.words import overall_error
from benchmarks.common import print_table
from ioc_agents.segments import make_segments
from testbed import estimation_baselines as baselines
from testbed import estimation_cases as cases
from testbed.outside_solver import solve

PANDA_GOAL = np.array([0, -0.4, 0, -2, 0, 1.8, 0.5])
PANDA = {
    "robot": "panda",
    "model_uncertainty": 0,
    "reference": {"goal": PANDA_GOAL.tolist()},
    "step": 0.01,
    "cost": [
        {"feature": "torque_error", "weight": [1, 1, 1, 1, 5, 5, 20]},
        {"feature": "position", "weight": [30, 40, 20, 20, 5, 5, 3]},
        {"feature": "velocity", "weight": [3, 2, 2, 1, 0.2, 0.2, 0.1]},
    ],
}


def _cpu_seconds(work, repeats):
    """The median. The work takes one core, so a quiet machine's wall time is the same."""
    return statistics.median(timeit.repeat(work, timer=time.process_time, repeat=repeats, number=1))


def _row(name, task, exact, noise=1e-3, channels=cases.CHANNELS, repeats=3):
    motions, results = cases.observe(exact, 0, noise, channels), []
    seconds = _cpu_seconds(lambda: results.append(cases.learn(task, motions)), repeats)
    steps = len(motions[0].time) - 1
    error = overall_error(results[0].weights, cases.truth(task))
    return name, len(motions), steps, f"{seconds:.3g}", f"{error:.0e}", results[0].status


def rows():
    task = cases.two_link()
    motions = solve(task, cases.TWO_LINK_STARTS, 60, 0.05)
    yield _row("two_link", task, motions, repeats=9)
    yield _row("two_link, uncertain model", task.with_entries(model_uncertainty=None), motions)
    yield _row("two_link", task, 10 * motions)
    yield _row("two_link, positions alone", task, motions, channels=("position",), repeats=9)

    for length in (1000, 10_000):
        task, motions = cases.endless_tracking(length)
        yield _row("two_link, sinusoid, exact", task, motions, noise=0.0)
        yield _row("two_link, sinusoid", task, motions)

    task = make_task(PANDA)
    task.arm.velocity_limit[:] = np.inf  # a plan that a speed limit shapes is no free optimum
    starts = PANDA_GOAL + np.random.default_rng(0).uniform(-0.5, 0.5, (5, 7))
    motions = [plan(task, np.append(start, np.zeros(7)), 5.0).motion for start in starts]
    yield _row("panda, RK4", task, motions, repeats=1)
    uncertain = task.with_entries(model_uncertainty=None)
    yield _row("panda, RK4, uncertain model", uncertain, motions, repeats=1)
    yield _row("panda, RK4", task, 10 * motions, repeats=1)


def peers():
    task = cases.two_link()
    motions = cases.observe(solve(task, cases.TWO_LINK_STARTS, 60, 0.05), 0)
    methods = {
        "Inverse KKT": lambda: baselines.inverse_kkt(task, make_segments(task, motions)),
        "Projected KKT": lambda: baselines.projected_kkt(task, make_segments(task, motions)),
        "Bilevel": lambda: baselines.bilevel(task, make_segments(task, motions)),
        "Maximum likelihood": lambda: cases.learn(task, motions),
    }
    seconds = {name: _cpu_seconds(work, 9) for name, work in methods.items()}
    ours = seconds["Maximum likelihood"]
    return [(name, f"{taken:.2g}", f"{taken / ours:.2g}") for name, taken in seconds.items()]


def main():
    print_table("Time", ("Case", "Motions", "Steps", "Seconds", "Error", "Status"), rows())
    header = ("Method", "Seconds", "Over ours")
    print_table("Time of each method, on the first case", header, peers())


if __name__ == "__main__":
    main()
