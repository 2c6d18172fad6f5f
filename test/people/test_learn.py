"""`learn` on people's recordings as users run it, and `plan` and `track` on what it gives."""

import json
import re

import numpy as np
import pytest

import arm_learning as al
from arm_learning.cli.main import main
from testbed.people import hesitant, reach, session

TASK = al.make_task({"robot": "two_link"})
ENDS, ARC = np.array([[-0.5, 0.4], [0.6, 1.0]]), np.array([[-0.2, 0.35]])


def write(path, motion):
    header = "time,shoulder/position,elbow/position"
    rows = np.column_stack([motion.time, motion.position])
    np.savetxt(path, rows, delimiter=",", header=header, comments="")
    return str(path)


@pytest.fixture
def recorded(tmp_path):
    """A task file, a log of four demonstrations and the moves back, and their times."""
    random = np.random.default_rng(0)
    shown = [reach(*random.normal(ENDS, 0.05), 2, random.normal(ARC, 0.02)) for _ in range(4)]
    recording, spans = session([hesitant(m, random, 1) for m in shown], random, rate=50)
    (tmp_path / "task.yaml").write_text("robot: two_link\n")
    return str(tmp_path / "task.yaml"), write(tmp_path / "<b>&log.csv", recording), spans


def assert_plans_and_tracks(task, start, goal):
    plan = al.plan(task, start, goal=goal)
    np.testing.assert_allclose(plan.motion.position[[0, -1]], [start, goal], atol=1e-9)
    run = al.track(plan, duration=plan.motion.time[-1] + 0.5)
    np.testing.assert_allclose(run.motion.position[-1], goal, atol=2e-3)


def test_the_command_writes_a_cost_that_plans_and_says_how_well_it_predicts(
    recorded, tmp_path, capsys
):
    task, log, _ = recorded
    assert main(["learn", task, log, "--out", str(tmp_path / "out")]) == 0
    text, page = capsys.readouterr().out, (tmp_path / "out/report.html").read_text()
    result = json.loads((tmp_path / "out/result.json").read_text())
    assert result["status"] == "learned"
    assert [len(group) for group in result["groups"]] == [4, 3]
    assert [record["used"] for record in result["demonstrations"]] == [True, False] * 3 + [True]
    score = result["held_out"]
    for shown in (text, page):
        assert all(f"{score[k]:.4f} rad" in shown for k in ("error_rad", "mean_error_rad"))
        assert all(f"{score[k]:.1f} mm" in shown for k in ("tool_error_mm", "mean_tool_error_mm"))
        assert re.search("not the person.{1,6}s true cost", shown)
    assert "--group" in text
    assert "<b>&log" not in page
    saved, learned = al.load_task(tmp_path / "out/task.yaml"), al.learn(task, log)
    np.testing.assert_array_equal(
        saved.primitive.predict(*ENDS, np.linspace(0, 2, 201)).upper,
        learned.predict(*ENDS, 2).upper,
    )
    assert_plans_and_tracks(saved, *(ENDS + 0.1))


def test_the_page_has_the_demonstrations_the_motion_and_its_band(recorded):
    data = al.learn(*recorded[:2]).page_data()
    assert sum(drawn["used"] for drawn in data["drawn"]) == 4
    lower, position, upper = (np.array(data["learned"][k]) for k in ("lower", "position", "upper"))
    assert np.all((lower < position) & (position < upper))


def test_each_range_is_one_demonstration(recorded):
    task, log, spans = recorded
    result = al.learn(task, log, ranges=[(a - 0.9, b + 0.9) for a, b in spans[:3]])
    np.testing.assert_allclose(
        [m.time[[0, -1]] for m in result.demonstrations], spans[:3], atol=0.3
    )


def test_agents_give_the_central_answer(recorded):
    central, together = (al.learn(*recorded[:2], agents=agents) for agents in (None, 3))
    assert len(together.agents) == 3
    for agent in together.agents:
        np.testing.assert_allclose(
            agent.primitive.coefficients(*ENDS),
            central.fit.primitive.coefficients(*ENDS),
            atol=1e-9,
        )
    assert together.summary()["network"]["disagreement"] < 1e-9


@pytest.mark.parametrize(("noise", "sway"), [(0, 0), (2e-3, 0), (1e-4, 0.01)])
def test_a_resting_arm_is_named_as_the_cause(noise, sway, tmp_path):
    position = np.random.default_rng(0).normal(0.3, noise, (1000, 2))
    position += sway * np.sin(np.outer(0.01 * np.arange(1000), [2.3, 3.1]))
    log = write(tmp_path / "rest.csv", al.Motion(0.01 * np.arange(1000), position))
    with pytest.raises(al.InputError, match="the arm rests"):
        al.learn(TASK, log)


def test_bad_arguments_are_named():
    with pytest.raises(al.InputError, match="nothing to learn from"):
        al.learn(TASK, [])
    result = al.learn(TASK, [reach(*ENDS, 2)])
    with pytest.raises(al.InputError, match="goal: has 3 values but needs 2"):
        result.predict([0, 0], [1, 2, 3])
    with pytest.raises(al.InputError, match="duration"):
        result.predict(duration=0)


def test_real_demonstrations_are_all_used_and_beat_their_mean(public_data):
    ratios = []
    for file in sorted(public_data.glob("people/*/*/task.yaml")):
        files = sorted(file.parent.glob("*.csv"))
        result = al.learn(file, files)
        assert len(result.fit.used) == len(result.demonstrations) == len(files)
        ratios.append(result.score.error / result.score.mean_error)
    assert len(ratios) == 10
    assert np.exp(np.mean(np.log(ratios))) < 0.8


def test_five_hand_guided_reaches_plan_another(public_data):
    result = al.learn(TASK, public_data.parent / "faults/hand_guided/bag_10hz")
    assert len(result.fit.used) == 5
    assert_plans_and_tracks(result.learned_task, [0.3, -0.2], [1.4, 0.3])
