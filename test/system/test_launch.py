"""The launch files, through the real `ros2 launch`."""

import json
import os
import pty
import re
import shutil
import signal
import time

import pytest
from hardware_rig import REAL_TIME, Rig

from arm_learning.system.description import EXIT_TIMEOUT

pytest.importorskip("launch_ros", reason="launch_ros has no wheel; run this in a native ROS 2")
pytestmark = REAL_TIME

LAUNCH = [shutil.which("ros2"), "launch", "arm_learning"]


def test_the_demo_launches_and_ends_by_itself(probe):
    from visualization_msgs.msg import MarkerArray

    markers = probe.collect(MarkerArray, "markers", 1)
    options = "agents:=3", "graph:=path", "out:=out", f"namespace:={probe.namespace}"
    demo = probe.start(*LAUNCH, "demo.launch.py", *options)
    probe.until(
        lambda: markers and {"arm", "reference"} <= {m.ns for m in markers[-1].markers}, 120
    )
    assert demo.wait(250) == 0, demo.output()
    result = json.loads((probe.folder / "out" / "result.json").read_text())
    assert result["status"] == "identified"
    assert result["network"]["edges"] == [[0, 1], [1, 2]]


def test_a_launch_whose_simulator_dies_fails(probe):
    demo = probe.start(*LAUNCH, "demo.launch.py", "agents:=2")
    started = probe.until(lambda: re.search(r"simulator.*started with pid .(\d+)", demo.output()))
    os.kill(int(started[1]), signal.SIGKILL)
    assert demo.wait(60) == 1
    assert "node 'simulator' was killed by signal 9" in demo.output()


def test_half_an_agent_is_refused(probe):
    demo = probe.start(*LAUNCH, "demo.launch.py", "agents:=2.7")
    assert demo.wait(60) == 1
    assert "agents: 2.7 is not a whole number" in demo.output()
    assert "process started" not in demo.output()


def test_hardware_obeys_the_keyboard_and_holds_the_arm_until_it_is_supported(probe):
    pytest.importorskip("mujoco")
    rig, (keyboard, terminal) = Rig(probe), pty.openpty()
    files = [f"task:={rig.task}", f"profile:={rig.profile}", f"namespace:={probe.namespace}"]
    launch = probe.start(*LAUNCH, "hardware.launch.py", *files, "agents:=2", stdin=terminal)
    probe.until(lambda: "[type `go` to start]" in launch.output(), 120)
    os.write(keyboard, b"go\n")
    rig.run_ticks(2)
    began = time.monotonic()
    os.write(keyboard, b"\n")
    probe.until_reported("the stop service was called")
    os.killpg(launch.pid, signal.SIGINT)  # as a terminal does
    probe.until(lambda: "[then type `release`]" in launch.output())
    probe.observe(EXIT_TIMEOUT + 6)  # launch would have killed any other node by now
    assert probe.message("guard") == "holding the arm until it is supported"
    supported = time.monotonic()
    os.write(keyboard, b"release\n")
    assert launch.wait(30) == 0
    rig.finish().assert_held(began)
    assert rig.command_time[-1] > supported
    os.close(keyboard)
    os.close(terminal)
