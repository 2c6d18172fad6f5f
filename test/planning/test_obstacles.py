"""Plans stay clear of obstacles and of the arm itself. MuJoCo is the judge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planning_cases import assert_keeps_the_limits, shown
from results_helpers import command, panda, two_link, write_task

import arm_learning as al
from arm_core.model.kinematics import Pose, link_positions
from arm_core.model.references import Goal, Waypoints
from arm_core.model.scene import scene_of
from arm_core.model.urdf import BUILT_IN
from arm_core.optimal import shaping, splines
from testbed.scenes import HOME, Judge, obstruct, random_obstacle, random_reach

TASKS = {r: al.make_task(panda(robot=r, reference={"goal": HOME[r]})) for r in HOME}
BALL = {"sphere": {"position": [1.3, 0, 1.3], "radius": 0.1}}


def line(*poses):
    return Waypoints(np.arange(len(poses), dtype=float), np.array(poses, float))


def blocked_reach(robot, seed):
    random, arm = np.random.default_rng(seed), TASKS[robot].arm
    while True:
        poses = random_reach(robot, arm, random)
        if obstacles := obstruct(arm, poses, random, 2):
            return poses, obstacles


@settings(max_examples=10)
@given(st.sampled_from(list(HOME)), st.integers(0, 999))
def test_distances_are_mujocos_and_so_are_their_slopes(robot, seed):
    random, arm = np.random.default_rng(seed), TASKS[robot].arm
    q = HOME[robot] + random.uniform(-0.5, 0.5, arm.dof)
    obstacles = [random_obstacle(random, link_positions(arm, None, q[None])[0] + [0.1, 0, 0])]
    scene = scene_of(TASKS[robot].with_entries(obstacles=obstacles))
    ours, theirs = scene.distances(q)[~scene.own].min(), Judge(arm, obstacles).distance(q)
    assert np.clip(ours, 0, Judge.SIGHT) == pytest.approx(max(theirs, 0), abs=2e-4)
    _, pairs, distances, slopes = scene.near(q[None], np.full(len(scene.names), 0.3))
    shift = 1e-4 * random.normal(size=arm.dof)
    change = (scene.distances(q + shift) - scene.distances(q - shift))[pairs] / 2
    np.testing.assert_allclose((slopes @ shift)[distances > 0], change[distances > 0], atol=1e-5)


@settings(max_examples=20)
@given(st.floats(0.05, 2.9), st.floats(0.2, 1.99))
def test_a_speck_is_found_wherever_a_fast_sweep_meets_it(angle, radius):
    place = [radius * np.cos(angle), 0, radius * np.sin(angle)]
    speck = {"sphere": {"position": list(map(float, place)), "radius": 1e-3}}
    scene = scene_of(al.make_task(two_link(obstacles=[speck], clearance=0)))
    with pytest.raises(al.InputError, match=r"hits obstacle 1 \(sphere\)"):
        scene.check_poses(np.array([[-0.5, 0], [3.5, 0]]), np.array([0, 0.01]))


def test_the_least_gap_is_reported_and_a_move_may_leave_the_clearance():
    scene = scene_of(al.make_task(two_link(obstacles=[{"floor": -0.035}])))
    with pytest.raises(al.InputError, match=r"within the clearance \(10 mm\) of obstacle 1"):
        scene.check(line([0, 0], [0.1, 0]))
    scene.check(line([0, 0], [0.1, 0]), leaving=True)
    with pytest.raises(al.InputError, match="link 'forearm'"):
        scene.check(line([0, 0], [0, -0.002]), leaving=True)
    (gap,) = scene_of(al.make_task(two_link(obstacles=[BALL]))).check(
        line([0, 0], [0, 1], [0, 0.5])
    )
    assert gap.distance == pytest.approx(
        np.hypot(1.3 * np.cos(1) - 0.3 * np.sin(1) - 0.03, 0.3 * np.cos(1) + 1.3 * np.sin(1) - 1)
        - 0.1,
        rel=0.03,
    )


@pytest.mark.parametrize("robot", HOME)
@pytest.mark.parametrize("learned", [False, True])
def test_both_kinds_of_cost_go_around(robot, learned):
    poses, obstacles = blocked_reach(robot, 2)
    task = (shown(robot) if learned else TASKS[robot]).with_entries(obstacles=obstacles)
    assert Judge(task.arm, obstacles).least(poses, 0.02) < 0
    plan = al.plan(task, poses[0], 3, goal=poses[-1], step=0.02)
    least = Judge(task.arm, obstacles).least(plan.motion.position)
    assert least >= 0.01
    assert min(plan.gaps[0].distance, Judge.SIGHT) == pytest.approx(least, abs=1.5e-3)
    assert plan.error <= (0 if learned else 0.02)
    assert_keeps_the_limits(plan)


def test_a_learned_detour_keeps_the_tool_near_its_path(monkeypatch):
    poses, obstacles = blocked_reach("panda", 2)
    task, strays = shown("panda"), []

    def tool(task):
        plan = al.plan(task, poses[0], 3, goal=poses[-1], step=0.02)
        return link_positions(task.arm, None, plan.motion.position)

    for price in (splines.TOOL_PRICE, 0.0):
        monkeypatch.setattr(splines, "TOOL_PRICE", price)
        detour = tool(task.with_entries(obstacles=obstacles))
        strays.append(np.linalg.norm(detour - tool(task), axis=1).mean())
    assert strays[0] < 0.8 * strays[1]


def test_a_detour_is_found_where_pushing_the_path_aside_fails(monkeypatch):
    """The stretched arm cuts through a thin wall, and must fold to pass under it."""
    detours, search = [], shaping._detour
    monkeypatch.setattr(shaping, "_detour", lambda *given: detours.append(1) or search(*given))
    wall = {"box": {"position": [0, 0, 2.2], "size": [0.02, 2, 2.1]}}
    task = al.make_task(two_link(obstacles=[wall], reference={"goal": [np.pi - 0.5, 0]}))
    plan = al.plan(task, [0.5, 0], 4, step=0.02)
    tip = link_positions(task.arm, "tip", plan.motion.position)
    assert detours
    assert tip[np.abs(tip[:, 0]) < 0.1, 2].max() < 1.25
    free = al.plan(task.with_entries(obstacles=None), [0.5, 0], 4, step=0.02)
    np.testing.assert_array_equal(plan.motion.position[-1], free.motion.position[-1])


def test_a_cheap_detour_costs_little_more_than_the_exact_optimum():
    task = al.make_task(two_link())
    free = al.plan(task, [0.3, 0.4], 3)
    passed = al.plan(task, [0.3, 0.4], 3, via=[free.motion.position[90]], via_at=[0.3])
    assert free.cost < passed.cost < 1.05 * free.cost


def test_the_arm_does_not_pass_through_itself():
    task, judge = shown("panda"), Judge(TASKS["panda"].arm, [])
    start, goal = np.array([[0, 1.3, 1.8, -2.5, 0, 1.8, 0], [0, 0.8, -1.5, -2.9, 0, 1.7, 0]])
    assert judge.least(np.array([start, goal]), 0.02) < 0
    assert judge.least(al.plan(task, start, goal=goal).motion.position) > 0
    with pytest.raises(al.InputError, match=r"goal: link 'panda_link\d' hits link 'panda_"):
        al.plan(task, start, goal=(start + goal) / 2)


def test_a_links_goal_takes_the_elbow_that_is_clear():
    task = shown("two_link")
    goal = Pose([0.3, 0, 1.6])
    usual = al.plan(task, [0.6, 0.9], goal=goal).motion.position[-1]
    elbow = link_positions(task.arm, "forearm", usual[None])[0]
    ball = {"sphere": {"position": (1.1 * elbow).tolist(), "radius": 0.1}}
    other = al.plan(task.with_entries(obstacles=[ball]), [1.8, 0.3], goal=goal).motion.position[-1]
    assert other[1] == pytest.approx(-usual[1])


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"obstacles": [{"floor": 0.5}]}, "start: link 'upper_arm' hits obstacle 1 (floor)"),
        (
            {"obstacles": [{"sphere": {"position": [0, 0, 2], "radius": 0.1}}]},
            "goal: link 'forearm' hits obstacle 1 (sphere)",
        ),
        (
            {
                "obstacles": [
                    {"sphere": {"position": [x, 0, 0.5], "radius": 0.2}} for x in (-0.5, 0.5)
                ]
            },
            "found no way round: link 'upper_arm' ",
        ),
        ({"obstacles": {"floor": 0}}, "obstacles: expected a list"),
        ({"obstacles": [{"ball": {}}]}, "obstacle 1: unknown key 'ball'"),
        ({"obstacles": [{"box": {"position": [0, 0, 0]}}]}, "box: 'size' is missing"),
        ({"obstacles": [{"sphere": {"position": [0, 0, 0], "radius": -1}}]}, "radius: -1 is out"),
        ({"clearance": -1}, "clearance: -1 is out of range"),
    ],
)
def test_a_scene_without_a_plan_is_named_and_nothing_is_written(tmp_path, capsys, entries, cause):
    task, out = (
        write_task(tmp_path / "task.yaml", two_link(step=0.05, **entries)),
        tmp_path / "p.csv",
    )
    assert command("plan", task, "--start=0,0", "--duration", 2, "--out", out) == 2
    assert cause in capsys.readouterr().err
    assert not out.exists()


def test_missing_shapes_are_refused_with_obstacles_and_mentioned_without(tmp_path, capsys):
    shape = '<collision><geometry><mesh filename="package://gone/a.stl"/></geometry></collision>'
    urdf = BUILT_IN["two_link"].read_text()
    (tmp_path / "gone.urdf").write_text(urdf.replace("</inertial>", f"</inertial>{shape}"))
    (tmp_path / "bare.urdf").write_text(urdf.replace("visual>", "unknown>"))

    def plan(robot, **entries):
        task = write_task(tmp_path / "task.yaml", two_link(robot=robot, **entries))
        status = command(
            "plan", task, "--start=1.5,0", "--duration", 0.1, "--out", tmp_path / "p.csv"
        )
        return status, "".join(capsys.readouterr())

    for robot, cause in (("gone.urdf", "package://gone/a.stl"), ("bare.urdf", "a <collision>")):
        status, said = plan(robot, obstacles=[BALL])
        assert status == 2
        assert cause in said
    status, said = plan("gone.urdf")
    assert status == 0
    assert "No self-collision was checked: cannot find the collision mesh" in said


def test_an_srdf_allows_a_contact(tmp_path):
    ball = '<collision><origin xyz="{}"/><geometry><sphere radius="0.1"/></geometry></collision>'
    urdf = BUILT_IN["two_link"].read_text().replace("visual>", "collision>")
    for link, place in (("base", "0 0 2"), ("tip", "0 0 0")):
        urdf = urdf.replace(f'"{link}"/>', f'"{link}">{ball.format(place)}</link>', 1)
    (tmp_path / "arm.urdf").write_text(urdf)
    content, upright = two_link(robot=str(tmp_path / "arm.urdf")), Goal(np.array([np.pi / 2, 0]))
    with pytest.raises(al.InputError, match="link 'base' hits link"):
        scene_of(al.make_task(content)).check(upright)
    allowed = "".join(f'<disable_collisions link1="base" link2="{n}"/>' for n in ("tip", "forearm"))
    (tmp_path / "moveit.srdf").write_text(f'<robot name="two_link">{allowed}</robot>')
    assert scene_of(al.make_task(content)).check(upright) == []
