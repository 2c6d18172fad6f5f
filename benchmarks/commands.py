"""Each command from start to exit, beside the same call in a running Python program."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from arm_cli import api
from benchmarks.common import median_seconds, print_table

GOALS = {
    "two_link": [1.57, 0],
    "ur5": [0, -1.2, 1.2, -1, -1, 0],
    "panda": [0, -0.5, 0, -2, 0, 1.6, 0.8],
}
WEIGHTS = {"torque_error": 1, "position": 100, "velocity": 10}
DURATION = 2
USUAL_MOTIONS = 4


def command(*words: object) -> float:
    """Seconds that `arm-learning` takes. A verdict other than `identified` is an error."""
    start = time.perf_counter()
    program = [sys.executable, "-m", "arm_cli", *map(str, words)]
    subprocess.run(program, check=True, capture_output=True, timeout=600)
    return round(time.perf_counter() - start, 2)


def call(function, *arguments, **options) -> float:
    """Seconds that an API call takes, once its modules are loaded."""
    function(*arguments, **options)
    return round(median_seconds(partial(function, *arguments, **options), repeats=1), 3)


def arm_rows(robot: str):
    goal, random = np.array(GOALS[robot], dtype=float), np.random.default_rng(0)
    cost = [{"feature": name, "weight": weight} for name, weight in WEIGHTS.items()]
    task = Path(f"{robot}.yaml")
    task.write_text(json.dumps({"robot": robot, "reference": {"goal": GOALS[robot]}, "cost": cost}))
    starts = goal + random.uniform(-0.3, 0.3, (10 * USUAL_MOTIONS, len(goal)))
    motion = [task, f"--start={','.join(map(str, starts[0]))}", "--duration"]
    for seconds in (DURATION, 10 * DURATION):
        whole = command("plan", *motion, seconds, "--out", f"{robot}_plan_{seconds}.csv")
        yield f"plan {seconds} s", robot, whole, call(api.plan, task, starts[0], seconds)

    files = [f"{robot}_{index}.csv" for index in range(len(starts))]
    for file, start in zip(files, starts, strict=True):
        plan = api.plan(task, start, DURATION)
        for channel in (plan.motion.position, plan.motion.velocity, plan.motion.effort):
            channel += random.normal(0, 1e-4, channel.shape)
        api.save(plan, file)
    yield "inspect", robot, command("inspect", files[0]), ""
    cases = [(USUAL_MOTIONS, None), (len(files), None)]
    for count, agents in cases + [(len(files), 5), (len(files), 50)] * (robot == "two_link"):
        team = ["--agents", agents] if agents else []
        whole = command("learn", task, *files[:count], *team, "--out", f"{robot}_learned")
        name = f"learn {count} noisy motions" + (f", {agents} agents" if agents else "")
        yield name, robot, whole, call(api.learn, task, files[:count], agents=agents)

    yield (
        "track, with training",
        robot,
        command("track", *motion, 5, "--out", f"{robot}_0s.csv"),
        "",
    )
    for seconds in (5, 50):
        whole = command("track", *motion, seconds, "--out", f"{robot}_{seconds}s.csv")
        inside = median_seconds(partial(api.track, task, starts[0], seconds), repeats=1)
        yield f"track {seconds} s, cached", robot, whole, round(inside, 3)


def rows():
    yield "--help", "", command("--help"), ""
    for robot in GOALS:
        yield from arm_rows(robot)
    yield "demo, with training", "two_link", command("demo", "--out", "demo"), ""
    yield "learn the demo's bag", "two_link", command("learn", "demo/task.yaml", "demo/bag"), ""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        print_table("Seconds", ["Job", "Arm", "Command", "Python API"], rows())


if __name__ == "__main__":
    main()
