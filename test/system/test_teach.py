"""`arm-learning teach`, as separate processes on real DDS."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from consensus_data import PEOPLE, guided
from hardware_rig import REAL_TIME, Rig
from ros_tools import COMMAND

import arm_learning as al

pytestmark = pytest.mark.ros


def start_teaching(probe, *options):
    (probe.folder / "robot.yaml").write_text("robot: two_link\n")
    place = ["--namespace", probe.namespace, "--out", "out"]
    return probe.start(
        *COMMAND, "teach", "--task", "robot.yaml", *place, *options, stdin=subprocess.PIPE
    )


def play(probe, publisher, log, start, end):
    """As a bag is played, faster than it was recorded and with its old stamps."""
    from sensor_msgs.msg import JointState

    for row in range(round(start / log.step), min(round(end / log.step), len(log.time))):
        state = JointState(name=["elbow", "shoulder"], position=log.position[row, ::-1].tolist())
        stamp = state.header.stamp
        stamp.sec, stamp.nanosec = divmod(round(log.time[row] * 1e9), 10**9)
        publisher.publish(state)
        if row % 20 == 0:
            probe.observe(0.01)


def test_teach_counts_drops_and_leaves_bag_task_and_report(probe):
    from sensor_msgs.msg import JointState

    teach, log = start_teaching(probe, "--agents", 3), guided(5, fumbled=[2], rate=50)
    publisher = probe.publisher(JointState, "joint_states", subscribers=2)
    # States are best effort, and those before the other side has matched ours would be lost.
    probe.until(lambda: "Listening on" in teach.output())
    probe.observe(2)
    play(probe, publisher, log, 0, 19)
    probe.until(lambda: re.search(r"2 demonstrations.*held-out", teach.output()))
    teach.stdin.write(b"d\n")
    teach.stdin.flush()
    probe.until(lambda: "Dropped the one of 13." in teach.output())
    play(probe, publisher, log, 19, 40)
    probe.until(lambda: "4 demonstrations" in teach.output())
    published = dict(probe.node.get_topic_names_and_types())
    assert not [topic for topic in published if probe.namespace in topic and "command" in topic]

    teach.send_signal(signal.SIGINT)
    assert teach.wait(60) == 0, teach.output()
    out = probe.folder / "out"
    assert json.loads((out / "result.json").read_text())["status"] == "learned"
    assert "was dropped" in (out / "report.html").read_text()
    live = al.load_task(out / "task.yaml").primitive
    again = al.learn(PEOPLE, out / "bag").learned_task.primitive
    assert live.count == again.count == 4
    assert np.abs(live.mean - again.mean).max() < 0.02


def test_without_data_it_says_where_it_listens(probe):
    from arm_learning.msg import Estimate

    from arm_core.ros import qos

    teach = start_teaching(probe, "--topic", "arm/states", "--agents", 1)
    estimates = probe.collect(Estimate, "agent_0/estimate", qos.LATCHED)
    words = f"No data yet: listening on /{probe.namespace}/arm/states"
    probe.until(lambda: words in teach.output() and estimates)
    assert words in estimates[-1].reason
    teach.stdin.write(b"q\n")
    teach.stdin.flush()
    assert teach.wait(30) == 3
    assert "nothing was learned" in teach.output() and "Traceback" not in teach.output()


def test_the_launch_file_learns_from_a_replay_that_ends_in_motion(probe):
    pytest.importorskip("launch_ros", reason="launch_ros has no wheel; run this in a native ROS 2")
    from sensor_msgs.msg import JointState

    (probe.folder / "robot.yaml").write_text("robot: two_link\n")
    words = ["teach.launch.py", "task:=robot.yaml", f"namespace:={probe.namespace}", "out:=out"]
    launch = probe.start(shutil.which("ros2"), "launch", "arm_learning", *words)
    play(probe, probe.publisher(JointState, "joint_states", 3), guided(3, rate=10), 0, 15)
    probe.until(lambda: "3 demonstrations" in launch.output())
    os.killpg(launch.pid, signal.SIGINT)  # as a terminal does
    assert launch.wait(60) == 0, launch.output()
    assert al.load_task(probe.folder / "out" / "task.yaml").primitive.count == 3
    assert (probe.folder / "out" / "bag" / "metadata.yaml").exists()


class TestWithAProfile:
    pytestmark = REAL_TIME

    def test_the_arm_floats_and_the_key_that_drops_does_not_stop_it(self, probe):
        pytest.importorskip("mujoco")
        rig, (keyboard, terminal) = Rig(probe), pty.openpty()
        rig.task.write_text("robot: two_link")
        files = ["--task", rig.task, "--profile", rig.profile, "--out", rig.out]
        options = ["--namespace", probe.namespace, "--agents", 2, "--activate"]
        rig.command = teach = probe.start(*COMMAND, "teach", *files, *options, stdin=terminal)
        rig.inject()
        probe.until_reported("floating")
        probe.until(lambda: "Listening on" in teach.output())
        for push in (3, -3, 3):
            probe.observe(1.5)
            rig.inject(push=[push, 0])
            probe.observe(0.8)
            rig.inject()
        shown = probe.until(lambda: re.search(r"(\d) demonstrations", teach.output()))
        os.write(keyboard, b"d\n")
        probe.until(lambda: "Dropped the one of" in teach.output())
        assert probe.message() == "floating"
        assert rig.interrupt() == 0, teach.output()
        assert al.load_task(rig.out / "task.yaml").primitive.count < int(shown[1])
        rig.finish()
        os.close(keyboard)
        os.close(terminal)
