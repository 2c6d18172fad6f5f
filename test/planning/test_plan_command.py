"""From recordings to a cost to a new motion that the controller follows."""

import numpy as np
import pytest
from results_helpers import (
    COST,
    PANDA_READY,
    UPRIGHT,
    command,
    noisy,
    panda,
    read_rows,
    two_link,
    write_demonstrations,
    write_task,
)

import arm_learning as al
from adp_controller.feasibility import check_task
from arm_core.model.urdf import BUILT_IN
from arm_core.optimal import planner


def miss_on_the_last_demonstration(task, recordings, folder):
    """Learn from all the others, and plan from its start."""
    *others, last = recordings
    expected = read_rows(last)
    assert command("learn", task, *others, "--out", folder / "learned") == 0
    start = f"--start={','.join(map(str, expected[0, 1:5]))}"
    options = (start, "--duration", expected[-1, 0], "--out", folder / "plan.csv")
    assert command("plan", folder / "learned" / "task.yaml", *options) == 0
    return np.abs(read_rows(folder / "plan.csv") - expected)[:, :3].max()


def test_a_plan_matches_the_published_demonstration_that_was_left_out(public_data, tmp_path):
    folder = public_data / "pdp_arm"
    recordings = sorted(folder.glob("demo*.csv"))
    # Theirs ends moving, so only the optimum with a free end is the very same motion.
    assert miss_on_the_last_demonstration(folder / "task.yaml", recordings, tmp_path) < 0.01
    expected = read_rows(recordings[-1])
    free = planner.plan(
        al.load_task(tmp_path / "learned/task.yaml"), expected[0, 1:5], expected[-1, 0]
    )
    np.testing.assert_allclose(free.motion.position, expected[:, 1:3], atol=1e-6)


@pytest.mark.parametrize(("integrator", "step"), [("euler", 0.1), ("rk4", 0.01)])
def test_a_plan_matches_the_demonstration_that_was_left_out(tmp_path, integrator, step):
    recordings = write_demonstrations(tmp_path, two_link(integrator=integrator, step=step))
    task = write_task(tmp_path / "given.yaml", two_link(integrator=integrator))
    assert miss_on_the_last_demonstration(task, recordings, tmp_path) < 1e-6


def test_seven_joints_weights_come_back_from_plans_on_disk(tmp_path):
    task = al.make_task(panda(cost=[{**term, "shared": False} for term in panda()["cost"]]))
    starts = PANDA_READY + np.random.default_rng(0).uniform(-0.2, 0.2, (3, 7))
    result = al.learn(task, write_demonstrations(tmp_path, task.describe(), starts, 1))
    np.testing.assert_allclose(result.learned_task.cost.weights, task.cost.weights, rtol=1e-5)


@pytest.mark.parametrize(("effort", "tolerance"), [(200, 1e-3), (18, 1e-2)])
def test_the_controller_tracks_a_plan_to_a_new_goal(tmp_path, effort, tolerance):
    urdf = BUILT_IN["two_link"].read_text().replace('effort="200"', f'effort="{effort}"')
    (tmp_path / "arm.urdf").write_text(urdf)
    task = write_task(tmp_path / "given.yaml", two_link(robot="arm.urdf"))
    plan, follow, run = (tmp_path / name for name in ("plan.csv", "a/follow.yaml", "run.csv"))
    motion = ("--start=0.7,0.5", "--duration", 3)
    options = ("--goal=1.7,-0.3", "--out", plan, "--tracking-task", follow)
    assert command("plan", task, *motion, *options) == 0
    assert command("track", follow, *motion, "--out", run) == 0
    planned, tracked = read_rows(plan), read_rows(run)
    np.testing.assert_allclose(planned[-1, 1:3], [1.7, -0.3], atol=0.1)
    np.testing.assert_allclose(tracked[::5, :3], planned[:, :3], atol=tolerance)
    assert (np.abs(planned[:-1, 5:]).max() > effort - 1e-6) == (effort < 200)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--start=1,2,3"], "start: has 3 values but needs 7: a position"),
        (["--start=9,0,0,-2,0,2,0"], "position of joint 'panda_joint1' is 9"),
        (["--start=0,0,0,-2,0,2,nan"], "not a finite number"),
        (["--duration", "-1"], "duration"),
        (["--duration", "1000"], "over the limit"),
        (["--goal=0,0"], "goal: has 2 values"),
        (
            ["--goal=0,0,0,1,0,2,0"],
            "goal: it is out of reach: the position of joint 'panda_joint4'",
        ),
        (["--step", "0"], "step"),
        (["--headroom", "1"], "headroom"),
        (["--out", "given.yaml"], "it exists"),
        (["--out", "."], "it exists"),
        (["--tracking-task", "given.yaml"], "it exists"),
        (["--tracking-task", "plan.csv"], "give two names"),
        (["--tracking-task", "given.yaml/follow.yaml"], "cannot write"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(tmp_path)
    text = write_task(tmp_path / "given.yaml", panda()).read_text()
    usual = (f"--start={','.join(map(str, PANDA_READY))}", "--duration", 0.1, "--out", "plan.csv")
    assert command("plan", "given.yaml", *usual, *options) == 2
    assert cause in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"given.yaml": text}


@pytest.mark.parametrize(
    ("robot", "weights", "start", "goal"),
    [
        ("ur5", [1, 1000, 100], "0,-1.57,1.57,-1.57,-1.57,0", [0.5, -1.2, 1.2, -1.57, -1.57, 0]),
        ("panda", [1, 100, 2], "0,-0.785,0,-2.356,0,1.571,0.785", [0, 0.3, 0, -2.6, 0, 2.9, 0.8]),
    ],
)
def test_a_cost_that_lets_the_arm_fall_still_ends_at_rest(
    tmp_path, capsys, robot, weights, start, goal
):
    features = ("torque", "position", "velocity")
    cost = [{"feature": f, "weight": w} for f, w in zip(features, weights, strict=True)]
    task = write_task(
        tmp_path / "t.yaml", {"robot": robot, "reference": {"goal": goal}, "cost": cost}
    )
    out, follow = tmp_path / "plan.csv", tmp_path / "follow.yaml"
    options = ("--duration", 3, "--headroom", 0.25, "--out", out, "--tracking-task", follow)
    assert command("plan", task, f"--start={start}", *options) == 0
    q, v = read_rows(out)[-1, 1:].reshape(3, -1)[:2]
    assert not v.any()
    assert f"final error is {np.abs(q - goal).max():.2g}." in capsys.readouterr().out
    tracking = al.load_task(follow)
    check_task(tracking, tracking.arm.torque_limit)
    np.testing.assert_allclose(tracking.reference.at(9.0)[0], q, atol=1e-12)


def test_the_api_closes_the_loop_in_memory():
    teacher = al.make_task(two_link(step=0.02))
    plans = [al.plan(teacher, start, 2) for start in ([1, 0.6], [2.2, -0.4], [1.1, -0.7])]
    result = al.learn(teacher, [noisy(plan.motion, 1e-4, i) for i, plan in enumerate(plans)])
    np.testing.assert_allclose(result.estimate.weights, teacher.cost.weights, rtol=0.01)
    run = al.track(al.plan(result.learned_task, [1.9, 0.8], 3))
    assert np.abs(run.errors).max() < 1e-3
    np.testing.assert_allclose(run.motion.position[-1], UPRIGHT, atol=0.02)


def test_the_api_gives_no_task_for_weights_that_were_not_identified():
    motion = al.plan(al.make_task(two_link(step=0.05)), [1, 0.6], 2).motion
    result = al.learn(al.make_task(two_link(cost=[*COST, COST[2]])), [motion])
    with pytest.raises(al.NotIdentifiedError, match=r"unidentifiable.*velocity/elbow"):
        al.plan(result.learned_task, UPRIGHT, 1)


@pytest.mark.parametrize(("time", "joints"), [([0, 1, 2], 3), ([0, 1, 3], 2), ([2, 1, 0], 2)])
def test_the_api_refuses_a_malformed_motion(time, joints):
    motion = al.Motion(np.array(time, float), np.zeros((3, joints)), label="mine")
    with pytest.raises(al.InputError, match="mine: give"):
        al.learn(al.make_task(two_link()), [motion])
