"""`arm-learning execute` on a position-controlled MuJoCo arm.

It runs by the action where `control_msgs` is installed, and otherwise by the topic.
"""

import json
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from ros_tools import COMMAND

from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.model.references import Waypoints
from arm_core.model.urdf import BUILT_IN
from arm_core.recordings.motion_csv import write_motion
from arm_core.task_file import make_task
from arm_learning import execution

DRIVER = Path(__file__).parents[1] / "position_driver.py"
JOINTS = make_task({"robot": "ur5"}).arm.joints
START = np.array([0, -1.57, 1.57, -1.57, -1.57, 0])
GOAL = START + np.array([1.2, 0.2, -0.4, 0, 0.3, -0.8])
BY_ACTION = bool(find_spec("control_msgs"))


def write_plan(folder, start=START, goal=GOAL, seconds=2.0, rows=slice(None), step=0.01):
    time = np.arange(0, seconds + step / 2, step)[rows]
    states = Waypoints(np.array([0, seconds]), np.array([start, goal])).at(time)
    write_motion(folder / "plan.csv", Motion(time, *states[:2]), JOINTS)
    return folder / "plan.csv"


class Cell:
    """The driver, whose controller has the joints in reverse order, and a plan for it."""

    def __init__(self, probe, start=START, seconds=2.0, **faults):
        from sensor_msgs.msg import JointState

        self.probe, folder = probe, probe.folder
        self.plan, self.task = write_plan(folder, seconds=seconds), folder / "task.yaml"
        self.task.write_text("robot: ur5")
        settings = {
            "urdf": str(BUILT_IN["ur5"]),
            "joints": JOINTS[::-1],
            "start": list(start[::-1]),
            "namespace": probe.namespace,
            "log": str(folder / "driver_log.json"),
            "faults": faults,
        }
        (folder / "driver.json").write_text(json.dumps(settings))
        self.driver = probe.start(sys.executable, DRIVER, folder / "driver.json")
        self.states = probe.collect(JointState, "joint_states", 5)

    def execute(self, *options, **popen):
        where = ("--controller", "arm_controller", "--namespace", self.probe.namespace)
        words = ("execute", self.plan, "--task", self.task, *where, *options)
        self.command = self.probe.start(*COMMAND, *words, **popen)
        return self

    def status(self):
        self.probe.until(lambda: self.command.poll() is not None)
        assert "Traceback" not in self.command.output(), self.command.output()
        return self.command.returncode

    def finish(self):
        self.probe.observe(0.4)
        self.driver.send_signal(signal.SIGTERM)
        assert self.driver.wait(20) == 0, self.driver.output()
        self.log = json.loads((self.probe.folder / "driver_log.json").read_text())
        self.position = np.array(self.log["position"])[:, ::-1]
        assert np.abs(self.position[-1] - self.position[-10]).max() < 1e-3
        assert self.log["command"][::-1] == pytest.approx(self.position[-1], abs=0.02)


def off_the_line(positions):
    share = (positions[:, :1] - START[0]) / (GOAL - START)[0]
    return np.abs(positions - START - share * (GOAL - START)).max()


@pytest.mark.ros
def test_it_shows_the_plan_waits_for_go_and_runs_it(probe):
    cell = Cell(probe, START + 0.005).execute(stdin=subprocess.DEVNULL)
    assert cell.status() == 1 and "nothing was sent" in cell.command.output()
    cell.execute(stdin=subprocess.PIPE)
    probe.until(lambda: "type `go`" in cell.command.output())
    assert "follow the plan for 2.0 s" in cell.command.output()
    assert ("to the action" in cell.command.output()) == BY_ACTION
    probe.observe(0.3)
    asked = len(cell.states)
    cell.command.stdin.write(b"go\n")
    cell.command.stdin.close()
    assert cell.status() == 0, cell.command.output()
    cell.finish()
    assert len(cell.log["received"]) == 1 and cell.log["received"][0] >= asked
    assert cell.position[-1] == pytest.approx(GOAL, abs=2e-3) and off_the_line(cell.position) < 0.02


@pytest.mark.ros
def test_an_arm_that_stands_elsewhere_is_led_to_the_start_only_if_asked(probe):
    cell = Cell(probe, START - 0.3 * np.eye(6)[2], seconds=1.5).execute("--yes")
    assert cell.status() == 2 and "'elbow_joint' is 0.3 away" in cell.command.output()
    assert cell.execute("--yes", "--lead-in").status() == 0, cell.command.output()
    cell.finish()
    assert len(cell.log["received"]) == 1 and np.abs(cell.position - START).max(axis=1).min() < 0.01
    assert cell.position[-1] == pytest.approx(GOAL, abs=2e-3)


@pytest.mark.ros
@pytest.mark.parametrize(
    ("fault", "status", "text"),
    [("signal", 130, "interrupted"), ("blocked", 1, ""), ("silent", 1, "no state has arrived")],
)
def test_the_arm_is_left_holding(probe, fault, status, text):
    from std_msgs.msg import String

    cell = Cell(probe, seconds=4.0)
    faults = probe.publisher(String, "driver/faults")
    cell.execute("--yes")
    probe.until(lambda: cell.states and cell.states[-1].position[-1] > 0.3)
    if fault == "signal":
        cell.command.send_signal(signal.SIGINT)
    else:
        faults.publish(String(data=json.dumps({fault: True})))
    assert cell.status() == status
    assert text in cell.command.output() and "told to hold" in cell.command.output()
    faults.publish(String(data="{}"))
    cell.finish()
    assert 0.3 < cell.position[-1, 0] < 0.8 and not cell.log["refused"]
    assert off_the_line(cell.position) < 0.02
    assert np.abs(np.diff(cell.position, axis=0)).max() < 0.01 * 0.7  # the plan's peak is 0.56


@pytest.mark.ros
def test_a_controller_that_ignores_the_plan_is_noticed(probe):
    cell = Cell(probe, inactive=True).execute("--yes")
    assert cell.status() == 1 and "active" in cell.command.output()


@pytest.mark.ros
@pytest.mark.skipif(not BY_ACTION, reason="only the action tells a slowed arm from a blocked one")
def test_a_speed_slider_is_no_error(probe):
    assert Cell(probe, seconds=1.5, speed=0.4).execute("--yes").status() == 0, probe.outputs()


BALL = {"sphere": {"position": [0.35, 0.37, 0.45], "radius": 0.05}}


@pytest.mark.parametrize(
    ("plan", "task", "text"),
    [
        ({"rows": slice(100)}, {}, "end it at rest"),
        ({"rows": slice(100, None)}, {}, "plan from rest"),
        ({"seconds": 0.5}, {}, "beyond its limits"),
        ({}, {"obstacles": [BALL]}, r"link '\w+' .* obstacle 1 \(sphere\)"),
    ],
)
def test_a_plan_that_is_not_safe_is_refused(tmp_path, plan, task, text):
    with pytest.raises(InputError, match=text):
        execution.read_plan(write_plan(tmp_path, **plan), make_task({"robot": "ur5", **task}))


def test_the_move_to_the_start_is_checked_against_the_scene(tmp_path):
    task = make_task({"robot": "ur5", "obstacles": [BALL]})
    plan = execution.read_plan(write_plan(tmp_path, goal=START - 0.1), task)
    with pytest.raises(InputError, match=r"the move to the plan's start: .* obstacle 1"):
        execution.from_pose(plan, task, GOAL, lead_in=True)


def test_a_dense_plan_is_thinned_and_slowed_on_the_same_path(tmp_path):
    plan = execution.read_plan(write_plan(tmp_path, step=0.001), make_task({"robot": "ur5"}), 0.5)
    assert len(plan.time) == 401 and plan.end == pytest.approx(4)
    assert plan.at(2.0)[0] == pytest.approx((START + GOAL) / 2) and not plan.velocity[-1].any()


@pytest.mark.parametrize("moved", [0.0, 0.4])
def test_an_arm_out_of_sight_is_held_gently_whether_or_not_it_went_on(tmp_path, moved):
    from trajectory_messages import sample

    task = make_task({"robot": "ur5"})
    plan = execution.read_plan(write_plan(tmp_path, seconds=4.0), task)
    watch = execution.Watch(plan, task.arm)
    watch.update(1.6, plan.at(1.6)[0])
    hold, (q, v, _) = watch.holding(0.4), plan.at(1.6 + moved)
    rows = [(0, q, v * bool(moved)), (hold.end, hold.position[0], hold.velocity[0])]
    steps = np.diff([sample(rows, t)[0] for t in np.arange(0, 1, 0.01)])
    assert steps.min() > -1e-5 and steps.max() < 0.01 * 0.9
