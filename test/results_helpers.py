"""Tasks, plans and results that the tests of planning and reporting share."""

import json
from dataclasses import replace

import numpy as np

import arm_learning as al
from arm_learning.cli.main import main

UPRIGHT = [np.pi / 2, 0]
PANDA_READY = [0, -0.3, 0, -2, 0, 1.8, 0.8]
SINUSOID = {"sinusoid": {"amplitude": [0.5, 0.3], "frequency": [2, 3]}}
STARTS = ([1.0, 0.6], [2.2, -0.4], [1.1, -0.7], [1.9, 0.8])
WEIGHTS = {
    "torque": 1,
    "position/shoulder": 200,
    "position/elbow": 80,
    "velocity/shoulder": 10,
    "velocity/elbow": 4,
}
COST = [
    {"feature": "torque", "shared": True, "weight": 1},
    {"feature": "position", "weight": [200, 80]},
    {"feature": "velocity", "weight": [10, 4]},
]


def two_link(**entries):
    """The content of a task file for the vertical arm."""
    exact = {"robot": "two_link", "model_uncertainty": 0}
    return {**exact, "reference": {"goal": UPRIGHT}, "cost": COST, **entries}


def panda(**entries):
    weights = {"torque_error": 1, "position": 100, "velocity": 30}
    cost = [{"feature": name, "weight": w, "shared": True} for name, w in weights.items()]
    return {"robot": "panda", "reference": {"goal": PANDA_READY}, "cost": cost, **entries}


def write_task(path, content):
    path.write_text(json.dumps(content))
    return path


def write_demonstrations(folder, content, starts=STARTS, duration=2.0):
    """Plans as CSV files."""
    paths = [folder / f"demo{index}.csv" for index in range(len(starts))]
    for path, start in zip(paths, starts, strict=True):
        al.save(al.plan(al.make_task(content), start, duration), path)
    return paths


def noisy(motion, level, seed=0):
    random = np.random.default_rng(seed)
    channels = {name: getattr(motion, name) for name in ("position", "velocity", "effort")}
    noise = {name: c + level * random.standard_normal(c.shape) for name, c in channels.items()}
    return replace(motion, **noise)


def command(*words):
    """The exit status of `arm-learning`."""
    return main([str(word) for word in words])


def read_result(folder):
    """result.json, which must be strict JSON."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / "result.json").read_text(), parse_constant=refuse)


def read_rows(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)
