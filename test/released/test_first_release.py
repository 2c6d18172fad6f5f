"""What release 0.1.0 (commit 3d07095) stored still opens, whole.

That commit wrote the files in `0.1.0/`: its demo ran on `task.yaml` with one agent at 250 Hz and
gave `result/`, and its `plan` gave `plan.csv` and `follow.yaml`. Never write them again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import arm_learning as al
from adp_controller.profile import load_profile
from arm_core.inputs import parse_yaml
from arm_learning.cli.main import main

STORED = Path(__file__).with_name("0.1.0")
RESULT = json.loads((STORED / "result/result.json").read_text())


@pytest.mark.parametrize("name", ["result/task.yaml", "follow.yaml"])
def test_a_task_keeps_every_entry(name):
    task = al.load_task(STORED / name)
    assert task.describe(STORED) == parse_yaml((STORED / name).read_text())
    assert dict(zip(task.cost.names, task.cost.weights, strict=True)) == RESULT["weights"]


def test_a_plan_is_followed_through_its_rows():
    rows = np.genfromtxt(STORED / "plan.csv", delimiter=",", skip_header=1)
    run = al.track(STORED / "follow.yaml")
    assert run.task.reference.at(rows[:, 0])[0] == pytest.approx(rows[:, 1:3], abs=1e-6)
    assert run.motion.position[-1] == pytest.approx(rows[-1, 1:3], abs=1e-3)


def test_the_bag_holds_every_message(capsys):
    assert main(["inspect", str(STORED / "result/bag"), "--json"]) == 0
    topics = json.loads(capsys.readouterr().out)["topics"]
    assert sum(topic["messages"] for topic in topics.values()) == 5561
    motions = al.read_motions(STORED / "result/bag", al.load_task(STORED / "task.yaml"))
    assert [len(motion.time) for motion in motions] == [451] * 3


def test_learning_again_replaces_the_result_with_one_that_has_all_its_keys(tmp_path):
    out = shutil.copytree(STORED / "result", tmp_path / "out", copy_function=shutil.copy)
    task = al.load_task(STORED / "task.yaml").with_entries(model_uncertainty=0)
    al.save(al.learn(task, out / "bag", agents=1), out)
    again = json.loads((out / "result.json").read_text())
    assert (again["format"], again["status"]) == (RESULT["format"], "identified")
    assert again["weights"] == pytest.approx(RESULT["weights"], rel=0.02)
    assert again.keys() >= RESULT.keys() - {"true_weights"}
    assert again["segments"][0].keys() >= RESULT["segments"][0].keys()


@pytest.mark.parametrize("name", ["franka.yaml", "universal_robots.yaml"])
def test_a_profile_opens(name):
    stored, profile = parse_yaml((STORED / name).read_text()), load_profile(str(STORED / name))
    assert (list(profile.joints), profile.rate) == (stored["joints"], stored["rate"])
