"""The launch files, through the real `ros2 launch`."""

import json
import shutil
import signal
import time

import pytest
from hardware_rig import REAL_TIME, Rig

pytest.importorskip("launch_ros", reason="launch_ros has no wheel; run this in a native ROS 2")
pytestmark = REAL_TIME

LAUNCH = [shutil.which("ros2"), "launch", "arm_learning"]


def test_the_demo_launches_and_ends_by_itself(probe):
    demo = probe.start(*LAUNCH, "demo.launch.py", "agents:=3", "graph:=path", "out:=out")
    assert demo.wait(250) == 0, demo.output()
    result = json.loads((probe.folder / "out" / "result.json").read_text())
    assert result["status"] == "identified"
    assert result["network"]["edges"] == [[0, 1], [1, 2]]


def test_hardware_launches_and_outlives_its_controller(probe):
    pytest.importorskip("mujoco")
    rig = Rig(probe)
    files = [f"task:={rig.task}", f"profile:={rig.profile}", f"namespace:={probe.namespace}"]
    launch = probe.start(*LAUNCH, "hardware.launch.py", *files, "agents:=2")
    probe.until_reported("ready to activate", timeout=120)
    assert rig.transition("activate")
    rig.run_ticks(3)
    began = time.monotonic()
    assert rig.transition("shutdown")
    probe.until_reported("holding the arm", "guard")
    probe.observe(1)
    assert launch.poll() is None
    launch.send_signal(signal.SIGINT)
    assert launch.wait(30) == 0
    rig.finish().assert_held(began)
