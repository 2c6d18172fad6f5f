"""Plans under a cost learned from people: exact ends, limits, link poses and via points."""

import re

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning_cases import assert_keeps_the_limits, shown
from results_helpers import command, read_rows, two_link
from scipy.optimize import minimize

import arm_learning as al
from adp_controller.feasibility import check_task
from arm_core.model.kinematics import Pose, link_positions
from arm_core.optimal import banded_qp
from arm_core.optimal.banded_qp import Rows


def placement(arm, link, q):
    pin.framesForwardKinematics(arm.model, arm.data, arm.configuration(q))
    return arm.data.oMf[arm.frame_id(link)].copy()


@settings(max_examples=12)
@given(
    st.sampled_from(["two_link", "ur5", "panda"]),
    st.integers(0, 999),
    st.floats(0.2, 3),
    st.sampled_from([0, 0.25]),
)
def test_a_plan_keeps_the_limits_or_names_a_duration_that_does(robot, seed, duration, headroom):
    task = shown(robot, seed=seed)
    shift = np.random.default_rng(seed).uniform(-0.2, 0.2, (2, task.arm.dof))
    start, goal = task.primitive.mean[[0, -1]] + shift
    try:
        plan = al.plan(task, start, duration, goal=goal, headroom=headroom)
    except al.InputError as error:
        needed = float(re.search(r"too short for the \w+ limit .*; (.*) s would do", str(error))[1])
        assert duration < needed < 4
        plan = al.plan(task, start, needed, goal=goal, headroom=headroom)
    assert_keeps_the_limits(plan, 1 - headroom)
    np.testing.assert_array_equal(plan.motion.position[[0, -1]], [start, goal])
    assert not plan.motion.velocity[0].any()
    follow = al.tracking_task(plan, "plan.csv")
    check_task(follow, follow.arm.torque_limit)


def test_goal_and_duration_are_those_shown_and_so_is_the_shape():
    task = shown("ur5")
    plan = al.plan(task, task.primitive.mean[0] + 0.1)
    motion = plan.motion
    assert (plan.duration, plan.error, plan.limits, plan.warnings) == (3, 0, (), ())
    np.testing.assert_array_equal(motion.position[-1], task.primitive.mean[-1])
    likeliest = task.primitive.predict(*motion.position[[0, -1]], motion.time).position
    assert np.abs(motion.position - likeliest)[100:200].max() < 0.02


def test_a_demonstration_too_quick_for_the_arm_is_slowed_unless_the_duration_was_given(caplog):
    task = shown("panda", duration=0.1)
    plan = al.plan(task, task.primitive.mean[0])
    assert f"so the plan takes {plan.duration:g} s" in caplog.text
    with pytest.raises(al.InputError, match=f"{plan.duration:g} s would do"):
        al.plan(task, task.primitive.mean[0], 0.1)


def test_weak_motors_bend_the_motion_and_weaker_ones_are_named():
    task = shown("two_link", duration=1.5)
    start = task.primitive.mean[0]
    task.arm.torque_limit[:] = 0.8 * np.abs(al.plan(task, start).motion.effort[:-1]).max(axis=0)
    plan = al.plan(task, start, 1.5)
    assert_keeps_the_limits(plan)
    assert plan.limits[0].startswith("the torque limit of")
    task.arm.torque_limit[0] = 2
    with pytest.raises(al.InputError, match="'shoulder' cannot carry the arm"):
        al.plan(task, start)


def test_a_start_and_a_goal_on_a_limit_are_met_and_a_far_one_is_pointed_out(caplog):
    task = shown("panda")
    start, goal = task.primitive.mean[[0, -1]]
    start[0] = goal[0] = task.arm.upper_limit[0]
    plan = al.plan(task, start, goal=goal)
    assert_keeps_the_limits(plan)
    assert plan.error == 0
    assert "The goal is far outside those shown" in caplog.text


def test_a_moving_start_is_taken_up():
    task = shown("ur5")
    plan = al.plan(task, [*task.primitive.mean[0], *[0.5] * 6])
    np.testing.assert_allclose(np.diff(plan.motion.position[:2], axis=0), 0.005, rtol=0.05)
    assert_keeps_the_limits(plan)


@pytest.mark.parametrize(("robot", "link"), [("ur5", "tool0"), ("panda", "panda_hand_tcp")])
@pytest.mark.parametrize("turned", [False, True])
def test_the_goal_may_be_the_tools_pose(robot, link, turned):
    task = shown(robot)
    start, usual = task.primitive.mean[[0, -1]]
    wanted = placement(task.arm, link, usual + 0.2)
    goal = Pose(wanted.translation, pin.rpy.matrixToRpy(wanted.rotation) if turned else None)
    end = al.plan(task, start, goal=goal).motion.position[-1]
    reached = placement(task.arm, link, end)
    np.testing.assert_allclose(reached.translation, wanted.translation, atol=1e-8)
    assert np.allclose(reached.rotation, wanted.rotation, atol=1e-7) == turned
    assert np.linalg.norm(end - usual) <= 0.2 * np.sqrt(task.arm.dof) + 1e-6


@pytest.mark.parametrize("task", [shown("two_link"), al.make_task(two_link())])
def test_via_points_are_passed_in_order(task):
    via = [[1.2, 0.2], Pose([0.3, 0, 1.7])]
    motion = al.plan(task, [0.6, 0.9], 3, via=via, via_at=[0.3, 0.6]).motion
    np.testing.assert_allclose(motion.position[90], via[0], atol=1e-6)
    np.testing.assert_allclose(
        link_positions(task.arm, "tip", motion.position)[180], via[1].position, atol=1e-6
    )
    plan = al.plan(task, [0.6, 0.9], 3, via=via[::-1], step=0.002)
    assert_keeps_the_limits(plan)
    tool = link_positions(task.arm, "tip", plan.motion.position)
    misses = np.abs(tool - via[1].position).max(1), np.abs(plan.motion.position - via[0]).max(1)
    assert max(miss.min() for miss in misses) < 0.005
    assert misses[0].argmin() < misses[1].argmin()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--goal-position=3,0,0"],
            "goal: it is out of reach: within the joints' limits, link 'tip' stays 1 m",
        ),
        (["--goal-position=1,0,1", "--goal-rpy=1,0,0"], "leave the orientation free"),
        (["--goal-position=1,0"], "goal: position: has 2 values"),
        (["--goal-position=1,0,1", "--link=top"], "Did you mean 'tip'"),
        (["--goal-rpy=0,0,0"], "goes with --goal-position"),
        (["--via=1,1", "--via-position=0,1,0"], "via 2: it is out of reach"),
        (["--via=1,1", "--via-at=1.5"], "via_at: give rising shares"),
        (["--via-at=0.5"], "there is no via point"),
        (["--duration=0.05"], "s would do"),
        (["--duration=0"], "duration: 0 is out of range"),
        (["--duration=9000"], "over the limit"),
    ],
)
def test_what_cannot_be_planned_is_named(tmp_path, capsys, options, cause):
    al.save(shown("two_link"), tmp_path / "task.yaml")
    out = tmp_path / "plan.csv"
    assert command("plan", tmp_path / "task.yaml", "--start=0.6,0.9", "--out", out, *options) == 2
    assert cause in capsys.readouterr().err
    assert not out.exists()


def test_the_commands_go_from_a_learned_task_to_a_tracked_motion(tmp_path, capsys):
    task, plan, follow, run = (tmp_path / n for n in ("t.yaml", "p.csv", "f.yaml", "r.csv"))
    al.save(shown("two_link", duration=2), task)
    options = ("--goal-position=0.4,0,1.6", "--out", plan, "--tracking-task", follow)
    assert command("plan", task, "--start=0.5,1", *options) == 0
    said = capsys.readouterr().out
    assert "Link 'tip' ends at 0.4000, 0.0000, 1.6000 m" in said
    assert "No clearance from obstacles was checked" in said
    assert command("track", follow, "--start=0.52,1", "--duration", 2.5, "--out", run) == 0
    planned, tracked = read_rows(plan), read_rows(run)
    np.testing.assert_allclose(tracked[250:1001:5, :3], planned[50:, :3], atol=1e-3)
    np.testing.assert_allclose(tracked[-1, 1:3], planned[-1, 1:3], atol=1e-4)


def test_every_public_task_gives_a_plan_from_a_new_start_to_a_new_goal(public_data):
    for path in sorted(public_data.glob("people/*/*/task.yaml")):
        task = al.learn(path, sorted(path.parent.glob("*.csv"))[:4]).learned_task
        ends = np.clip(
            task.primitive.mean[[0, -1]] + 0.1, task.arm.lower_limit, task.arm.upper_limit
        )
        plan = al.plan(task, ends[0], goal=ends[1], headroom=0.25)
        assert_keeps_the_limits(plan, 0.75)
        np.testing.assert_array_equal(plan.motion.position[[0, -1]], ends)


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_the_banded_program_has_the_optimum_of_an_outside_solver(seed):
    random = np.random.default_rng(seed)
    residuals, constraints = (
        Rows(random.integers(0, 4, count), random.normal(size=(count, 6, 2)), values, 9)
        for count, values in ((80, random.normal(size=80)), (9, random.normal(size=9)))
    )
    r, a = residuals.matrix.toarray(), constraints.matrix.toarray()
    expected = minimize(
        lambda d: np.sum((residuals.values + r @ d) ** 2) / 2,
        np.zeros(18),
        jac=lambda d: (residuals.values + r @ d) @ r,
        constraints={
            "type": "ineq",
            "fun": lambda d: constraints.values + a @ d,
            "jac": lambda d: a,
        },
        tol=1e-13,
    )
    found = banded_qp.solve(residuals, constraints, 1e3)[0]
    np.testing.assert_allclose(found.ravel(), expected.x, atol=1e-4)
