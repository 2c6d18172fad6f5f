"""The estimator's time, from motions to intervals, on small and large inputs."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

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

ROOT, RELEASE = Path(__file__).parents[1], "3d07095"
IMPORTS = """
from arm_core.model.motion import Motion
from arm_core.task_file import make_task
from testbed.estimation_cases import learn
"""
RELEASED_IMPORTS = """
from arm_io.task_file import make_task
from arm_model.motion import Motion
from benchmarks.estimation_cases import learn
"""
TIMED = """
import json, sys, time, numpy as np
task = make_task(json.loads(sys.argv[1]))
motions = [Motion(rows[:, 0], *np.hsplit(rows[:, 1:], 3)) for rows in np.load(sys.argv[2])]
learn(task, motions[:1])  # loads its modules
start = time.process_time()
weights = learn(task, motions).weights
print(json.dumps([time.process_time() - start, *weights]))
"""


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

    task, motions = _panda()
    yield _row("panda, RK4", task, 10 * motions, repeats=1)
    uncertain = task.with_entries(model_uncertainty=None)
    yield _row("panda, RK4, uncertain model", uncertain, 10 * motions, repeats=1)


def _panda():
    task = make_task(PANDA)
    task.arm.velocity_limit[:] = np.inf  # a plan that a speed limit shapes is no free optimum
    starts = PANDA_GOAL + np.random.default_rng(0).uniform(-0.5, 0.5, (5, 7))
    return task, [plan(task, np.append(start, np.zeros(7)), 5.0).motion for start in starts]


def against_release():
    """Five Panda motions, in turns with the release that git has. Each has a process of its own."""
    task, exact = _panda()
    rows = [
        np.column_stack([m.time, m.position, m.velocity, m.effort]) for m in cases.observe(exact, 0)
    ]
    stated = {key: value for key, value in PANDA.items() if key != "model_uncertainty"}
    with tempfile.TemporaryDirectory() as folder:
        np.save(motions := Path(folder) / "motions.npy", rows)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        runs = {
            f"Commit {RELEASE}": (folder, RELEASED_IMPORTS, stated),
            "Exact model": (ROOT, IMPORTS, PANDA),
            "Uncertain model": (ROOT, IMPORTS, stated),
        }

        def run(root, imports, entries):
            words = [sys.executable, "-c", imports + TIMED, json.dumps(entries), motions]
            return json.loads(subprocess.check_output(words, cwd=root))

        found = np.median([[run(*each) for each in runs.values()] for _ in range(5)], axis=0)
    seconds, errors = found[:, 0], np.abs(found[:, 1:] / cases.truth(task) - 1).max(axis=1)
    for name, taken, error in zip(runs, seconds, errors, strict=True):
        yield (
            name,
            *(f"{x:.2f}" for x in (taken, taken / seconds[0], taken / seconds[1])),
            f"{error:.2%}",
        )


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
    header = ("Estimator", "Seconds", "Over the release", "Over the exact model", "Worst weight")
    print_table("Five Panda motions of 500 steps", header, against_release())
    header = ("Method", "Seconds", "Over ours")
    print_table("Time of each method, on the first case", header, peers())


if __name__ == "__main__":
    main()
