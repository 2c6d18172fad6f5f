"""Each fault, on real DDS against the MuJoCo driver: a damped stop, a latch and a reason."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hardware_rig import REAL_TIME, TWO_LINK, Rig
from ros_tools import alive, descendants
from stalls import assert_in_time

from arm_core.model.urdf import BUILT_IN

pytestmark = REAL_TIME
pytest.importorskip("mujoco")

NAN = float("nan")


def assert_latched(rig, reason):
    rig.probe.until_reported(reason, timeout=10)
    assert rig.probe.status["adp_controller"]["level"] == b"\x02"
    assert not rig.transition("activate")


def resume(rig):
    """Clear the fault and track again, as a user would. Return when the arm was last at rest."""
    rig.inject()
    rig.probe.observe(1.0)
    rested = time.monotonic()
    assert rig.service("reset")
    rig.probe.until_reported("holding the arm")
    assert rig.transition("activate")
    rig.probe.until_reported("tracking")
    rig.run_ticks(1.5)
    return rested


def assert_each_stopped(rig, stops, travel=0.25):
    rig.finish()
    for began, rested in stops:
        during = (rig.time > began) & (rig.time < rested)
        assert np.abs(rig.position[during] - rig.position[during][0]).max() < travel
        assert np.abs(rig.velocity[during][-50:]).max() < 0.05


def test_bad_states_stop_the_arm(probe):
    rig, stops = Rig(probe).run_until_moving(), []
    for fault, reason in [
        ({"silent": True}, "no state has arrived"),
        ({"offset": [NAN, NAN]}, "joint 'shoulder' is NaN"),
        ({"offset": [0.5, 0]}, "joint 'elbow' jumped by 0.5"),
        ({"stamp_shift": -1.0}, "went back in time"),
        ({"every": 5}, "too slowly"),
    ]:
        began = time.monotonic()
        rig.inject(**fault)
        assert_latched(rig, reason)
        probe.observe(0.5)
        stops.append((began, resume(rig)))
    assert_each_stopped(rig, stops)


def test_without_any_states_the_arm_is_braked_and_left_with_its_weight(probe):
    rig = Rig(probe).run_until_moving()
    rig.inject(silent=True)
    assert_latched(rig, "no state has arrived")
    probe.observe(2)
    rig.finish().assert_held(rig.fault_times[-1])


def test_a_blocked_or_pushed_arm_stops_without_winding_up(probe):
    rig = Rig(probe, profile={"tracking_error_limit": 0.1}).run_until_moving()
    rig.inject(blocked=True)
    assert_latched(rig, "past its tracking error bound")
    probe.observe(1)
    stops = [(time.monotonic(), resume(rig))]
    rig.inject(push=[0, 25])
    assert_latched(rig, "fault: joint")
    began = time.monotonic()
    stops.append((began, resume(rig)))
    assert_each_stopped(rig, stops, travel=0.1)
    blocked = (rig.command_time > rig.fault_times[1]) & (rig.command_time < stops[0][0])
    assert np.ptp(rig.torque[blocked][-300:], axis=0).max() < 1e-6


@pytest.mark.parametrize(
    ("upper", "speed", "reason"),
    [(0.75, 10, "'elbow' nears its position limit"), (3, 1.2, "'elbow' nears its speed limit")],
)
def test_an_arm_that_is_driven_at_a_limit_stops_short_of_it(probe, upper, speed, reason):
    urdf = probe.folder / "arm.urdf"
    limits = f'lower="-3" upper="{upper}" effort="200"'
    text = BUILT_IN["two_link"].read_text().replace("continuous", "revolute")
    urdf.write_text(text.replace('effort="200"', limits))
    profile = {"velocity_limit": speed, "tracking_error_limit": 2}
    soft = {"cost": [{"feature": name, "weight": 1} for name in ("torque_error", "position")]}
    soft["reference"] = {"goal": [-1.0, 0.45]}
    rig = Rig(probe, urdf=urdf, profile=profile, task=soft).run_until_moving()
    rig.inject(push=[12, 0])
    assert_latched(rig, reason)
    probe.observe(1.5)
    rig.finish().assert_held(rig.fault_times[-1], travel=0.8)
    assert rig.position[:, 1].max() < upper
    assert np.abs(rig.velocity).max() < speed


def test_the_stop_service_and_deactivation_hold_the_arm(probe):
    rig = Rig(probe).run_until_moving()
    began = time.monotonic()
    assert rig.service("stop")
    assert_latched(rig, "the stop service was called")
    stops = [(began, resume(rig))]
    began = time.monotonic()
    assert rig.transition("deactivate")
    probe.until_reported("holding the arm")
    probe.observe(1)
    assert_each_stopped(rig, [*stops, (began, time.monotonic())])


BROKEN_LAW = """
from adp_controller.controller import Controller
from adp_controller.nodes.controller import main

tick = Controller.tick
Controller.tick = lambda self, time, q, v: tick(self, time, q, v) if time < 2 else {}
raise SystemExit(main())
"""


@pytest.mark.parametrize(
    ("bug", "reason"), [("1 / 0", "ZeroDivisionError"), ("q + 1e999", "finite")]
)
def test_a_failing_law_stops_the_arm(probe, bug, reason):
    rig = Rig(probe)
    files = {"task": rig.task, "profile": rig.profile}
    probe.start_node("guard", **files)
    probe.start_node("adp_controller", BROKEN_LAW.format(bug), activate=True, **files)
    probe.until_reported("fault", timeout=120)
    began = time.monotonic()
    assert_latched(rig, reason)
    probe.observe(1)
    rig.finish().assert_held(began)


def multicast_port():
    return 7400 + 250 * int(os.environ.get("ROS_DOMAIN_ID", 0))


def udp_ports(process):
    own = {os.readlink(file) for file in (process / "fd").iterdir()}
    rows = map(str.split, (process / "net" / "udp").read_text().splitlines()[1:])
    ports = {int(row[1].split(":")[1], 16) for row in rows if f"socket:[{row[9]}]" in own}
    assert ports
    return ports


def assert_taken_over(rig, stalls, since):
    gaps = np.diff(rig.command_time)
    silent = np.flatnonzero((gaps > 0.02) & (rig.command_time[1:] > since))[0]
    assert_in_time(stalls.seen(), since, rig.command_time[silent + 1], 0.05)


def test_the_guard_takes_over_from_a_frozen_controller_which_then_yields(
    probe, stalls, monkeypatch
):
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")  # which would bring shared memory back
    rig = Rig(probe).run_until_moving()
    for node in ("controller", "guard", "recorder"):
        process = Path(f"/proc/{descendants(rig.command.pid)[node]}")
        assert "/dev/shm/fast" not in (process / "maps").read_text(), "it could freeze with a lock"
        assert multicast_port() not in udp_ports(process), "it must find only this computer"
    frozen = rig.signal("controller", signal.SIGSTOP)
    probe.until_reported("the controller froze or died", "guard")
    probe.observe(1)
    woken = rig.signal("controller", signal.SIGCONT)
    assert_latched(rig, "the guard has taken the arm")
    rested = resume(rig)
    assert probe.message("guard") == "watching"
    assert_each_stopped(rig, [(frozen, rested)])
    assert_taken_over(rig, stalls, frozen)
    commands, states = (((t > woken) & (t < rested)).sum() for t in (rig.command_time, rig.time))
    assert commands <= states + 2  # one voice


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_guard_holds_the_arm_when_the_controller_is_gone(probe, stalls, number):
    rig = Rig(probe).run_until_moving()
    killed = rig.signal("controller", number)
    probe.until_reported("holding the arm", "guard")
    probe.observe(1.5)
    assert rig.command.poll() is None
    rig.finish().assert_held(killed)
    assert rig.command_time[-1] > rig.time[-1] - 0.1
    if number == signal.SIGKILL:
        assert_taken_over(rig, stalls, killed)
    else:
        assert "adp_controller: fault: asked to exit" in probe.reports


def test_the_controller_holds_the_arm_when_the_guard_is_gone(probe):
    rig = Rig(probe).run_until_moving()
    rig.signal("guard", signal.SIGKILL)
    assert_latched(rig, "the guard is gone")
    began = time.monotonic()
    rig.command.send_signal(signal.SIGINT)
    probe.until_reported("until it is supported")
    probe.observe(0.5)
    assert rig.command.poll() is None
    rig.finish().assert_held(began)
    assert rig.command_time[-1] > rig.time[-1] - 0.1
    assert rig.command.wait(20) == 130  # with the driver gone, there is nothing left to hold


def test_without_a_handover_a_top_heavy_arm_is_held_until_the_user_supports_it(probe):
    upright = {"start": [1.2, 0.2], "sinusoid": {**TWO_LINK["sinusoid"], "offset": [1.1, 0.2]}}
    failing = {"handover": ["false"]}
    rig = Rig(probe, {**TWO_LINK, **upright}, profile=failing).run_until_moving()
    began = time.monotonic()
    for _ in range(6):  # in haste
        rig.command.send_signal(signal.SIGINT)
        probe.observe(0.3)
    probe.until_reported("until it is supported", "guard")
    probe.observe(1.5)
    assert "since the handover failed" in rig.command.output()
    supported = time.monotonic()
    rig.command.send_signal(signal.SIGINT)
    assert rig.command.wait(20) == 130
    rig.finish()
    assert rig.command_time[-1] > supported
    assert np.ptp(rig.position[(rig.time > began) & (rig.time < supported)], axis=0).max() < 0.25


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_parks_the_arm_and_hands_it_over(probe, number):
    flag = probe.folder / "handed over"
    handover = [sys.executable, "-c", f"open({str(flag)!r}, 'w').write('{{namespace}}/manager')"]
    rig = Rig(probe, TWO_LINK, profile={"handover": handover}).run_until_moving()
    nodes, began = descendants(rig.command.pid).values(), time.monotonic()
    rig.command.send_signal(number)
    probe.until(lambda: not any(map(alive, nodes)), 15)
    probe.observe(1.5)
    rig.finish().assert_held(began)
    assert rig.command_time[-1] < rig.time[-1] - 1
    assert flag.read_text() == f"/{probe.namespace}/manager"
    assert "adp_controller: fault: asked to exit" in probe.reports
