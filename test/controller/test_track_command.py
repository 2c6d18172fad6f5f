"""`arm-learning track`."""

from pathlib import Path

import numpy as np
import pytest

from arm_core.task_file import load_task
from arm_learning.cli.main import main
from arm_sim.plant import Plant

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
        ("--seed=-1", "seed"),
        ("--duration=8e4", "ticks"),
    ],
)
def test_a_bad_option_is_named(tmp_path, capsys, option, named):
    assert track(tmp_path / "run.csv", option) == 2
    assert named in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_diverging_law_fails_and_writes_nothing(tmp_path, capsys):
    assert track(tmp_path / "run.csv", "--law=paper", "--duration=12") == 1
    assert "diverged" in capsys.readouterr().err and not any(tmp_path.iterdir())
