"""`arm-learning teach`, as separate processes on real DDS."""

import json
import re
import signal
import subprocess

import numpy as np
import pytest
from consensus_data import PEOPLE, guided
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
