"""Swapping in a driver: nothing is sent unasked, and then the arm tracks."""

import json
import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest
from hardware_rig import PANDA, REAL_TIME, TWO_LINK, Rig
from ros_tools import COMMAND

pytestmark = REAL_TIME
pytest.importorskip("mujoco")


def tracking_error(rig, ticks, seconds):
    """RMS over the last `seconds`, with the reference worked out here from the task."""
    recent = ticks[-round(seconds * rig.rate) :]
    offset, amplitude, frequency = (np.array(x) for x in rig.reference.values())
    times = np.array([tick.time for tick in recent])[:, None]
    error = [tick.position for tick in recent] - (offset + amplitude * np.cos(frequency * times))
    return np.sqrt(np.mean(error**2, axis=0)).max()


def collect_ticks(probe):
    from arm_learning.msg import Tracking

    return probe.collect(Tracking, "tracking")


def test_it_refuses_to_start_until_all_is_well_and_then_holds_before_it_moves(probe):
    from std_msgs.msg import Float64MultiArray

    rig = Rig(probe, faults={"silent": True}).run()
    for fault, reason in [
        ({"silent": True}, "no fresh, complete states"),
        ({"every": 17}, "too slowly for the profile's rate of 500 Hz: at about 30 Hz"),
        ({"offset": [float("nan"), 0]}, "'elbow' is NaN"),
    ]:
        rig.inject(**fault)
        probe.until_reported(reason, timeout=120)
        assert not rig.transition("activate")
    rig.inject()
    rival = probe.publisher(Float64MultiArray, "effort_controller/commands")
    probe.until_reported("node 'probe' already publishes commands")
    assert not rig.transition("activate")
    probe.node.destroy_publisher(rival)
    probe.until_reported("ready to activate")
    probe.observe(0.5)
    asked = time.monotonic()
    assert rig.transition("activate")
    rig.run_ticks(3)
    probe.publisher(Float64MultiArray, "effort_controller/commands")
    probe.until_reported("another node has begun to publish commands")
    rig.finish()
    assert rig.command_time[0] > asked
    held = rig.position[rig.time < rig.command_time[0] + 0.45]
    assert np.abs(held - held[0]).max() < 0.01
    assert np.abs(rig.velocity).max() < 0.25 * 3


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"profile": {"joints": ["shoulder", "elbow"]}}, "mujoco_driver': [elbow, shoulder]"),
        ({"interface": "position"}, "would take the torques as position"),
        ({"profile": {"states_topic": "left/joint_states"}}, "there are some on"),
        ({"tells_joints": False}, "write `joint_order_checked: true` in the profile"),
    ],
    ids=["order", "interface", "topic", "silent"],
)
def test_a_profile_that_is_not_the_drivers_never_moves_the_arm(probe, mistake, reason):
    rig = Rig(probe, **mistake).run("--activate")
    probe.until_reported(reason, timeout=120)
    assert not rig.transition("activate")
    assert not len(rig.finish().torque)


def test_an_inactive_effort_controller_is_named_and_gets_no_step_when_it_is_switched_on(probe):
    unchecked = {"tells_joints": False, "profile": {"joint_order_checked": True}}
    rig = Rig(probe, faults={"inactive": True}, **unchecked).run("--activate")
    probe.until_reported("effort controller is active", timeout=120)
    probe.observe(0.3)
    rig.inject()
    probe.observe(0.7)
    assert rig.service("reset")
    assert rig.transition("activate")
    probe.until_reported("tracking")
    rig.finish()
    switched = rig.fault_times[-1]
    assert np.ptp(rig.torque[rig.command_time < switched], axis=0).max() < 0.2 * 30
    assert np.abs(rig.position[rig.time < switched + 0.7] - TWO_LINK["start"]).max() < 0.02


def test_the_arm_floats_for_a_task_that_names_only_the_robot(probe):
    rig = Rig(probe)
    rig.task.write_text("robot: two_link")
    files = {"task": rig.task, "profile": rig.profile}
    probe.start_node("guard", **files)
    controller = probe.start_node("adp_controller", floating=True, activate=True, **files)
    rig.inject()
    probe.until_reported("floating")
    rig.inject(push=[3, 0])
    probe.observe(0.7)
    rig.inject()
    probe.observe(1.2)
    assert probe.message() == "floating"
    rig.inject(push=[3, 0])
    probe.observe(0.3)
    controller.kill()
    probe.until_reported("holding the arm", "guard")
    probe.observe(1)
    rig.finish().assert_held(rig.fault_times[-1] + 0.3)
    pushed, let_go, again = np.searchsorted(rig.time, rig.fault_times[-3:])
    assert rig.position[let_go, 1] - rig.position[pushed, 1] > 0.15
    assert np.ptp(rig.position[let_go + 300 : again], axis=0).max() < 0.01


def test_agents_do_not_complain_while_the_arm_waits_for_go(probe):
    rig = Rig(probe).run("--excitation", 4, agents=1)
    probe.until_reported("ready to activate", timeout=120)
    probe.observe(7)  # longer than agents wait for data
    assert "No data yet" not in rig.command.output()


def test_a_reference_too_near_a_limit_is_refused_before_anything_starts(probe):
    rig = Rig(probe, profile={"velocity_limit": 0.5}).run()
    assert rig.command.wait(60) == 2
    assert "safety margins" in rig.command.output()
    assert not rig.out.exists()


@pytest.mark.parametrize(
    ("arm", "adds_gravity"),
    [(TWO_LINK, False), pytest.param(PANDA, True, marks=pytest.mark.slow)],
    ids=["two_link", "panda"],
)
def test_the_arm_tracks_and_its_bag_goes_through_learn(probe, arm, adds_gravity):
    rig = Rig(
        probe, arm, profile={"adds_gravity": adds_gravity}, physics={"adds_gravity": adds_gravity}
    )
    rig.run_until_moving("--excitation", 4, agents=2)
    probe.until(lambda: probe.status["adp_controller"]["excitation_finished"] == "True")
    rig.run_ticks(1)
    ticks = collect_ticks(probe)
    probe.until(lambda: len(ticks) > 2 * rig.rate)
    assert tracking_error(rig, ticks, 2) < 0.01
    probe.until(lambda: "from 4" in rig.command.output(), 120)
    assert rig.interrupt() == 130
    assert all(text in rig.command.output() for text in ("finished, after 4", "no handover took"))
    assert "incompatible QoS" not in rig.driver.output()
    rig.finish()

    learned = probe.folder / "learned"
    task = rig.out / "task_as_run.yaml" if arm is PANDA else rig.task
    run = subprocess.run([*COMMAND, "learn", task, rig.out, "--out", learned], timeout=200)
    result = json.loads((learned / "result.json").read_text())
    assert (result["status"], run.returncode) in {("identified", 0), ("poor_fit", 3)}
    if result["status"] == "identified":
        truth = {"torque_error": 1, "position": 100, "velocity": 2}
        for name, (low, high) in result["intervals"].items():
            assert low <= truth[name.split("/")[0]] <= high


def test_sim_time_and_a_urdf_from_the_driver(probe):
    settings = {"task": {"robot": "robot_description"}, "profile": {"use_sim_time": True}}
    rig = Rig(probe, sim_time=True, speed=0.5, **settings).run_until_moving(agents=1)
    rig.inject(paused=True)
    probe.observe(1)
    rig.inject()
    rig.run_ticks(0.5)
    rig.inject(silent=True)
    probe.until_reported("no state has arrived")
    rig.finish()
    assert "Node 'agent_0'" not in rig.command.output()


def test_a_trajectory_is_followed_without_a_jump_and_a_bad_one_is_refused(probe):
    from builtin_interfaces.msg import Duration
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    def send(elbow, seconds):
        point = JointTrajectoryPoint(positions=[elbow, -1.2], time_from_start=Duration(sec=seconds))
        publisher.publish(JointTrajectory(joint_names=["elbow", "shoulder"], points=[point]))

    rig = Rig(probe).run_until_moving()
    publisher = probe.publisher(JointTrajectory, "joint_trajectory")
    send(9.0, 1)
    probe.until(lambda: "beyond its limits" in probe.status["adp_controller"]["trajectory"])
    sent = time.monotonic()
    send(0.9, 2)
    rig.run_ticks(4)
    rig.finish()
    assert rig.position[-1] == pytest.approx([-1.2, 0.9], abs=0.01)
    steps = np.abs(np.diff(rig.torque[rig.command_time > sent - 0.1], axis=0))
    assert steps.max() < 0.5


def test_the_console_starts_and_stops_the_arm(probe):
    keyboard, terminal = pty.openpty()
    rig = Rig(probe).run(stdin=terminal)
    for prompt, answer in [
        ("type `go`", b"go\n"),
        ("Enter stops the arm]", b"\n"),
        ("`reset`", b"reset\n"),
    ]:
        probe.until(lambda prompt=prompt: prompt in rig.command.output(), 120)
        os.write(keyboard, answer)
    probe.until_reported("holding the arm")
    rig.command.send_signal(signal.SIGINT)
    probe.until(lambda: "[then type `release`]" in rig.command.output())
    os.write(keyboard, b"release\n")
    assert rig.command.wait(20) == 130
    rig.finish()
    os.close(keyboard)
    os.close(terminal)


def test_parameters_are_described_and_a_bad_one_is_refused_by_name(probe):
    from rcl_interfaces.srv import DescribeParameters

    rig = Rig(probe, task={"law": "paper"})
    files = {"task": rig.task, "profile": rig.profile}
    for bad, name in [
        ({"seed": -1}, "'seed'"),
        ({"law": "pid"}, "'law'"),
        ({"guard": 0.5}, "'guard'"),
        ({}, "paper's law"),
    ]:
        node = probe.start_node("adp_controller", **files, **bad)
        assert node.wait(60) == 2
        assert name in node.output()
        assert "Traceback" not in node.output()
    probe.start_node("adp_controller", **files, law="rollout")
    probe.until_reported("no guard is ready", timeout=120)
    request = DescribeParameters.Request(names=["excitation"])
    (described,) = probe.call(
        DescribeParameters, "adp_controller/describe_parameters", request
    ).descriptors
    assert "displacements" in described.description
    assert described.integer_range[0].from_value == 0
    assert not len(rig.finish().torque)


def test_a_plan_is_tracked_from_its_start(probe):
    rig = Rig(probe, task={"reference": {"goal": [-0.4, 0.9]}})
    plan = [
        "--start=-1.2,0.2",
        "--duration",
        "2",
        "--out",
        "plan.csv",
        "--tracking-task",
        "follow.yaml",
    ]
    subprocess.run([*COMMAND, "plan", rig.task, *plan], cwd=probe.folder, check=True, timeout=100)
    rig.task, ticks = probe.folder / "follow.yaml", collect_ticks(probe)
    rig.run_until_moving()
    probe.until(lambda: ticks and ticks[-1].time > 2)
    rig.finish()
    planned = np.genfromtxt(probe.folder / "plan.csv", delimiter=",", skip_header=1)
    times, positions = [tick.time for tick in ticks], np.array([tick.position for tick in ticks])
    for joint in range(2):
        followed = np.interp(planned[:, 0], times, positions[:, joint])
        assert followed == pytest.approx(planned[:, 1 + joint], abs=0.02)
