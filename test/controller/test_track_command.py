"""`arm-learning track`."""

import json
from pathlib import Path

import numpy as np
import pytest

from arm_core.model.arm import Arm
from arm_core.task_file import load_task
from arm_learning.cli.main import main
from arm_sim.plant import Plant
from testbed.control_tasks import COST

DEMO = Path(__file__).parents[2] / "config" / "demo.yaml"


def track(out, *options):
    return main(
        ["track", str(DEMO), "--start=1.8,1.6,0,0", "--duration=2", f"--out={out}", *options]
    )


def test_each_rows_torque_leads_to_the_next_row(tmp_path):
    assert track(tmp_path / "run.csv") == 0
    rows = np.loadtxt(tmp_path / "run.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(rows[:, 0], 0.002 * np.arange(1001))
    plant = Plant(load_task(DEMO).arm, [1.8, 1.6], [0, 0])
    for torque in rows[:-1, 5:]:
        plant.command(torque)
        plant.step(0.002)
    np.testing.assert_allclose(rows[-1, 1:3], plant.position, atol=1e-9)


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--law=papre", "paper"),
        ("--rate=0", "rate"),
        ("--duration=8e4", "ticks"),
    ],
)
def test_a_bad_option_is_named(tmp_path, capsys, option, named):
    assert track(tmp_path / "run.csv", option) == 2
    assert named in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_diverging_law_fails_and_writes_nothing(tmp_path, capsys):
    assert track(tmp_path / "run.csv", "--law=paper", "--duration=12") == 1
    assert "diverged" in capsys.readouterr().err and not any(tmp_path.iterdir())


def panda(folder, start, duration):
    cost = [{"feature": "torque_error", "weight": 1}, {"feature": "position", "weight": 100}]
    task = {"robot": "panda", "reference": {"goal": [0, -0.5, 0, -2, 0, 1.6, 0.8]}, "cost": cost}
    (folder / "task.yaml").write_text(json.dumps(task))
    options = [f"--start={start}", f"--duration={duration}", f"--out={folder / 'run.csv'}"]
    status = main(["track", str(folder / "task.yaml"), *options])
    return status, np.loadtxt(folder / "run.csv", delimiter=",", skiprows=1)


def test_a_return_from_far_off_keeps_the_speed_limits(tmp_path):
    status, rows = panda(tmp_path, "0.8,0.2,-0.7,-1.3,0.7,2.3,0", 1.5)
    share = np.abs(rows[:, 8:15]) / Arm.load("panda").velocity_limit
    assert status == 0 and 0.99 < share.max() <= 1


def test_a_limit_that_no_torque_could_keep_is_named_and_fails(tmp_path, capsys):
    status, rows = panda(tmp_path, "2.895,-0.5,0,-2,0,1.6,0.8,2,0,0,0,0,0,0", 0.5)
    assert status == 1 and "upper position limit of 'panda_joint1'" in capsys.readouterr().err
    assert rows[:, 1].max() < 2.95 and rows[-1, 1] < 2.89


def test_a_run_that_ends_before_its_reference_says_how_far_is_left(tmp_path, capsys):
    path = [{"time": 0, "position": [0, 0]}, {"time": 2, "position": [1, 0]}]
    task = {"robot": "two_link", "reference": {"waypoints": path}, "cost": COST}
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    options = ["--start=0,0", "--duration=1", f"--out={tmp_path / 'run.csv'}"]
    assert main(["track", str(tmp_path / "task.yaml"), *options]) == 0
    assert "goes on until 2 s; the arm is 0.5 from where it ends" in capsys.readouterr().out
