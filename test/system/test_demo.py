"""`arm-learning demo`, as separate processes on real DDS."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from ros_tools import COMMAND, alive, descendants

pytestmark = pytest.mark.ros

TASK = Path(__file__).parents[2] / "config" / "demo.yaml"


def vector(weights):
    return np.array(list(weights.values()))


def checked_result(out, truth, agents):
    result = json.loads((out / "result.json").read_text())
    weights, truth = vector(result["weights"]), np.array(truth) / truth[0]
    assert result["status"] == "identified"
    assert vector(result["true_weights"]) == pytest.approx(truth)
    scaled = weights * (weights @ truth) / (weights @ weights)
    assert np.linalg.norm(scaled - truth) < 0.02 * np.linalg.norm(truth)
    assert weights == pytest.approx(truth, rel=0.06)
    assert len(result["agents"]) == agents
    assert np.ptp([vector(agent["weights"]) for agent in result["agents"]], axis=0).max() < 1e-6
    assert (out / "report.html").is_file()
    return weights


def namespace_of(probe, demo):
    return probe.until(lambda: re.search(r"namespace (/\w+)", demo.output()))[1]


def test_two_demos_at_once_each_learn_their_own_cost(probe):
    from arm_learning.msg import Estimate

    other = probe.folder / "other.yaml"
    other.write_text(TASK.read_text().replace("[1, 1]", "[0.5, 2]").replace("[10, 10]", "[40, 7]"))
    heard = []
    for agent in range(5):
        probe.node.create_subscription(Estimate, f"agent_{agent}/estimate", heard.append, 1000)
    first = probe.start(*COMMAND, "demo", "--namespace", probe.namespace, "--out", "first")
    options = ["--task", other, "--seed", 3, "--agents", 12, "--graph", "star"]
    second = probe.start(*COMMAND, "demo", *options, "--out", "second")

    namespace = namespace_of(probe, first)
    probe.until(lambda: "ticks" in first.output(), 200)
    for agent in range(5):
        topics = dict(
            probe.node.get_subscriber_names_and_types_by_node(f"agent_{agent}", namespace)
        )
        neighbours = {f"{namespace}/agent_{(agent + side) % 5}/consensus" for side in (-1, 1)}
        assert set(topics) == neighbours
    assert not probe.node.count_publishers(f"{namespace}/effort_controller/commands")
    nodes = descendants(first.pid)
    assert len(nodes) == 9
    words = Path(f"/proc/{nodes['agent_0']}/cmdline").read_text().rstrip("\0").split("\0")
    assert not re.search(r"weight|demo\.yaml", Path(words[-1]).read_text())

    probe.until(lambda: first.poll() is not None, 250)
    assert (first.wait(250), second.wait(250)) == (0, 0), probe.outputs()
    assert not any(map(alive, nodes.values()))
    assert "could tell alone" in first.output()
    out = probe.folder / "first"
    live = checked_result(out, [1, 1, 10, 10, 2, 2], agents=5)
    assert live == pytest.approx([1, 1, 10, 10, 2, 2], rel=0.015)
    assert {estimate.alone_status for estimate in heard} == {"unidentifiable"}
    assert {estimate.status for estimate in heard} == {"unidentifiable", "identified"}
    checked_result(probe.folder / "second", [0.5, 2, 40, 7, 2, 2], agents=12)

    learn = [*COMMAND, "learn", out / "task.yaml", out / "bag", "--out", out / "again"]
    subprocess.run(learn, check=True, timeout=100)
    again = json.loads((out / "again" / "result.json").read_text())
    assert vector(again["weights"]) == pytest.approx(live, rel=0.015)


def test_a_hand_teaches_and_the_arm_goes_alone_to_a_new_goal(probe):
    demo = probe.start(*COMMAND, "demo", "--teach", "--namespace", probe.namespace, "--out", "out")
    assert demo.wait(200) == 0, demo.output()
    out = probe.folder / "out"
    result = json.loads((out / "result.json").read_text())
    assert result["status"] == "learned" and len(result["agents"]) == 5
    assert sum(shown["used"] for shown in result["demonstrations"]) == 5
    assert result["held_out"]["error_rad"] < result["held_out"]["mean_error_rad"]
    assert all((out / name).exists() for name in ("bag", "task.yaml", "report.html", "plan.csv"))
    assert float(re.search(r"ended (\S+) mrad off", demo.output())[1]) < 1


@pytest.mark.slow
def test_the_demo_runs_in_real_time(probe):
    assert probe.start(*COMMAND, "demo", "--realtime", "--out", "out").wait(250) == 0
    checked_result(probe.folder / "out", [1, 1, 10, 10, 2, 2], agents=5)


@pytest.mark.parametrize(
    ("victim", "number", "message"),
    [
        (None, signal.SIGINT, "interrupted"),
        (None, signal.SIGKILL, ""),
        ("agent_1", signal.SIGKILL, "node 'agent_1' was killed by signal 9"),
        ("monitor", signal.SIGTERM, "node 'monitor' exited"),
    ],
)
def test_an_ended_demo_says_why_and_leaves_no_process(probe, victim, number, message):
    environment = {**os.environ, "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}
    demo = probe.start(
        *COMMAND, "demo", "--agents", 2, "--realtime", "--out", "out", env=environment
    )
    probe.until(lambda: "ticks" in demo.output(), 200)
    nodes = descendants(demo.pid)
    assert "RANGE=LOCALHOST" in Path(f"/proc/{nodes['controller']}/environ").read_text()
    os.kill(nodes[victim] if victim else demo.pid, number)
    assert demo.wait(30) != 0
    probe.until(lambda: not any(map(alive, nodes.values())), 10)
    assert message in demo.output()
    assert "Traceback" not in demo.output()
    assert not (probe.folder / "out" / "result.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--graph", "rong"], "Did you mean 'ring'"),
        (["--agents", 0], "0 agents"),
        (["--task", "x"], "x: cannot read"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(probe, options, message):
    demo = probe.start(*COMMAND, "demo", *options)
    assert demo.wait(60) == 2
    assert message in demo.output()
    assert not (probe.folder / "demo_output").exists()
