"""Trajectories and FollowJointTrajectory goals on a session, in simulated time and without ROS."""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest
from hardware_rig import COST, TWO_LINK
from trajectory_messages import duration, message, raw

from adp_controller.action import Code, Follower, Goal
from adp_controller.excitation import Excitation
from adp_controller.profile import parse_profile
from adp_controller.session import Session
from arm_core.model.urdf import BUILT_IN
from arm_core.task_file import make_task
from arm_sim.plant import Plant

URDF = BUILT_IN["two_link"].read_text()
HOME, AWAY = np.array([-1.0, 0.4]), np.array([-0.6, 0.9])
PROFILE = {
    "joints": ["shoulder", "elbow"],
    "rate": 250,
    "adds_gravity": False,
    "effort": "torque",
    "torque_rate_limit": 1000,
    "torque_limit": [60, 30],
    "velocity_limit": 3,
}


class Bench:
    """An active arm at rest. Each check takes `check_time` seconds of the arm's time."""

    def __init__(self, urdf=None, **entries):
        content = {"robot": "two_link", "reference": {"goal": HOME.tolist()}, "cost": COST}
        task = make_task({**content, "rotor_inertia": 0.01, **entries}, urdf=urdf)
        self.session = Session(task, parse_profile(PROFILE), Excitation(0), on_hardware=True)
        self.follower, self.plant = Follower(self.session, self), Plant(task.arm, HOME, [0, 0])
        self.now, self.check_time, self.checks, self.tracked = 0.0, 0.0, [], []
        self.run(0.5)
        self.session.activate()
        while self.session.time <= (self.session.controller.path.end or 0):
            self.run(0.1)

    def submit(self, function, *arguments):
        done, future = Future(), Future()
        try:
            done.set_result(function(*arguments))
        except Exception as error:
            done.set_exception(error)
        self.checks.append((self.now + self.check_time, done, future))
        return future

    def run(self, seconds):
        session, plant = self.session, self.plant
        for _ in range(round(seconds * 250)):
            self.now = now = self.now + 0.004
            command = session.supervisor.answer(now, now, plant.position, plant.velocity, now)
            for due, done, future in self.checks:
                if now >= due and not future.done():
                    error = done.exception()
                    future.set_exception(error) if error else future.set_result(done.result())
            self.follower.poll()
            if session.tracking:
                session.review(now)
                self.tracked.append(session.controller.tracked[:2])
            if command is not None:
                plant.command(command)
                plant.step(0.004)

    def publish(self, rows, **header):
        return self.follower.submit(Goal(raw(rows, **header), self.now))

    def send(self, rows, path=None, goal=None, goal_time=0, **header):
        """An action's goal. A tolerance is a joint's name, a position and a velocity."""
        path, goal = (
            [SimpleNamespace(name=t[0], position=t[1], velocity=t[2])] if t else []
            for t in (path, goal)
        )
        request = SimpleNamespace(
            path_tolerance=path,
            goal_tolerance=goal,
            goal_time_tolerance=duration(goal_time),
            multi_dof_trajectory=SimpleNamespace(points=[]),
        )
        return self.follower.submit(Goal(message(rows, **header), self.now, request))

    def assert_smooth_and_at_rest(self):
        q, v = np.swapaxes(self.tracked, 0, 1)
        assert np.abs(np.diff(q, axis=0) - 0.002 * (v[1:] + v[:-1])).max() < 1e-4
        assert np.abs(np.diff(v, axis=0)).max() < 0.004 * 15
        assert np.abs(self.plant.velocity).max() < 0.05 and not self.session.supervisor.fault


def move(pose, seconds=1.0):
    return [(seconds, pose, [0, 0])]


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize("check_time", [0.0, 0.3])
def test_a_goal_gives_feedback_and_succeeds_when_the_arm_has_arrived(bench, check_time):
    bench.check_time = check_time
    goal = bench.send(move(AWAY), path=("elbow", 0.02, 0), goal=("elbow", 0.005, 0))
    bench.run(0.5 + check_time)
    assert goal.outcome is None and goal.feedback.time == pytest.approx(0.47, abs=0.02)
    assert goal.feedback.desired[0] == pytest.approx((HOME + AWAY) / 2, abs=0.03)
    assert goal.feedback.actual[0] == pytest.approx(bench.plant.position, abs=0.005)
    bench.run(1.5)
    assert goal.outcome.code == Code.SUCCESSFUL
    assert bench.plant.position == pytest.approx(AWAY, abs=0.01)
    bench.assert_smooth_and_at_rest()


@pytest.mark.parametrize("check_time", [0.0, 0.1])
def test_a_newer_goal_preempts_without_a_jump_and_a_bad_one_does_not(bench, check_time):
    first = bench.send(move(AWAY))
    bench.run(0.2)
    bad = bench.send(move([2, 3], 0.5))
    bench.run(0.1)
    assert bad.outcome.code == Code.INVALID_GOAL and first.outcome is None
    bench.check_time = check_time
    second = bench.send(move(HOME))
    bench.run(2.5)
    assert first.outcome == (Code.INVALID_GOAL, "preempted by a newer trajectory")
    assert second.outcome.code == Code.SUCCESSFUL
    assert bench.plant.position == pytest.approx(HOME, abs=0.01)
    bench.assert_smooth_and_at_rest()


def test_a_pose_alone_takes_over_from_a_moving_arm_without_a_step_in_torque():
    bench = Bench(reference={"sinusoid": TWO_LINK["sinusoid"]})
    bench.run(1.0)
    bench.publish([(2, [-1.2, 0.9])])
    torques = [bench.run(0.004) or bench.plant.torque for _ in range(700)]
    assert np.abs(np.diff(torques, axis=0)).max() < 0.004 * 250
    assert bench.plant.position == pytest.approx([-1.2, 0.9], abs=0.005)


@pytest.mark.parametrize("how", ["cancel", "no points"])
def test_a_stop_keeps_to_the_path_even_just_before_a_limit(how):
    end = [HOME[0], 2.9]
    limited = URDF.replace("continuous", "revolute").replace(
        "<limit", '<limit lower="-3" upper="3"'
    )
    bench = Bench(limited)
    goal = bench.send(move(end, 4))
    bench.run(3.7)
    if how == "cancel":
        goal.cancel = True
    else:
        bench.check_time = 5
        waiting = bench.publish(move(HOME, 4))
        bench.run(0.01)
        bench.publish([], names=[])
    bench.run(0.8)
    assert goal.outcome.text == ("cancelled" if how == "cancel" else "preempted by a stop")
    assert how == "cancel" or "replaced" in waiting.outcome.text
    assert end[1] - 0.1 < bench.plant.position[1] < end[1] - 0.005
    bench.assert_smooth_and_at_rest()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"path": ("elbow", 1e-3, 0)}, Code.PATH_TOLERANCE_VIOLATED),
        ({"path": ("elbow", -1, 1e-3)}, Code.PATH_TOLERANCE_VIOLATED),
        ({"goal": ("elbow", 1e-9, 0), "goal_time": 0.1}, Code.GOAL_TOLERANCE_VIOLATED),
        ({"path": ("wrist", 1, 0)}, Code.INVALID_JOINTS),
        ({"path": ("elbow", -2, 0)}, Code.INVALID_GOAL),
        ({"names": ["elbow", "wrist"]}, Code.INVALID_JOINTS),
        ({"stamp": 0.01}, Code.OLD_HEADER_TIMESTAMP),
    ],
)
def test_each_failure_has_its_code(bench, options, code):
    bench.plant = Plant(bench.plant.arm.with_mass_scale(1.1), HOME, [0, 0])
    goal = bench.send(move(AWAY), **options)
    bench.run(1.3)
    assert goal.outcome.code == code and bench.session.tracking
    arrived = bench.plant.position == pytest.approx(AWAY, abs=0.05)
    assert arrived == (code == Code.GOAL_TOLERANCE_VIOLATED)


def test_a_trajectory_that_is_being_checked_at_a_stop_is_never_followed(bench):
    bench.check_time = 0.1
    goal = bench.publish(move(AWAY))
    bench.run(0.02)
    bench.session.supervisor.hold()
    bench.session.activate()
    bench.run(1.5)
    assert "the controller stopped" in goal.outcome.text
    assert bench.plant.position == pytest.approx(HOME, abs=0.005)
    bench.session.supervisor.hold()
    bench.publish(move(AWAY))
    bench.run(0.01)
    assert bench.follower.verdict == "refused: the controller is not active"


def test_a_trajectory_through_an_obstacle_is_refused_by_name():
    ball = (
        '<collision><origin xyz="0.5 0 0"/><geometry><sphere radius="0.05"/></geometry></collision>'
    )
    box = {"box": {"position": [0.5, 0, 0], "size": [0.1, 0.1, 0.1]}}
    bench = Bench(URDF.replace("</inertial>", f"</inertial>{ball}", 1), obstacles=[box])
    goal = bench.publish(move([1, 0.4], 3))
    bench.run(0.1)
    assert "of obstacle 1 (box)" in goal.outcome.text
    bench.publish(move(AWAY))
    bench.run(0.1)
    assert bench.follower.verdict == "followed"
