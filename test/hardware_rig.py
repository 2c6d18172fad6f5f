"""`arm-learning hardware` against the MuJoCo driver."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ros_tools import COMMAND, descendants

from arm_core.model.urdf import BUILT_IN

DRIVER = Path(__file__).with_name("mujoco_driver.py")
COST = [
    {"feature": "torque_error", "weight": 1},
    {"feature": "position", "weight": 100},
    {"feature": "velocity", "weight": 2},
]
TWO_LINK = {
    "robot": "two_link",
    "joints": ["shoulder", "elbow"],
    "start": [-0.9, 0.3],
    "sinusoid": {"offset": [-1.0, 0.4], "amplitude": [0.2, 0.15], "frequency": [2, 3]},
    "profile": {"torque_limit": [60, 30], "velocity_limit": 3},
}
PANDA = {
    "robot": "panda",
    "joints": [f"panda_joint{i}" for i in range(1, 8)],
    "start": [0.1, -0.4, 0.1, -1.9, 0.1, 1.7, 0.7],
    "sinusoid": {"offset": [0, -0.5, 0, -2, 0, 1.6, 0.8], "amplitude": 0.15, "frequency": 1.5},
    "profile": {},
    "physics": {"rotor_inertia": [0.074] * 3 + [0.195] * 4},
}
SLEW = 1000
REAL_TIME = [
    pytest.mark.ros,
    # Two rigs would have equal real-time priorities, and could keep each other from their ticks.
    pytest.mark.xdist_group("driver"),
    pytest.mark.usefixtures("stalls"),
    pytest.mark.flaky(reruns=4, only_rerun="MachineStalledError"),
]


class Rig:
    """The driver, and files for it. The driver commands the joints in reverse order."""

    def __init__(self, probe, arm=TWO_LINK, rate=500, urdf=None, profile=None, task=None, **driver):
        self.probe, self.rate = probe, rate
        self.joints = arm["joints"]
        folder = probe.folder
        self.task, self.profile, self.out = (
            folder / "task.yaml",
            folder / "profile.yaml",
            folder / "out",
        )
        self.reference = arm["sinusoid"]
        content = {"robot": str(urdf or arm["robot"]), "joints": self.joints, "cost": COST}
        self.task.write_text(
            json.dumps({**content, "reference": {"sinusoid": self.reference}, **(task or {})})
        )
        entries = {
            "rate": rate,
            "adds_gravity": False,
            "effort": "torque",
            "torque_rate_limit": SLEW,
        }
        entries |= {key: np.flip(value).tolist() for key, value in arm["profile"].items()}
        self.entries = {**entries, "joints": self.joints[::-1], **(profile or {})}
        self.profile.write_text(json.dumps(self.entries))
        self.log = folder / "driver.npz"
        settings = {
            "urdf": str(urdf or BUILT_IN[arm["robot"]]),
            "joints": self.joints[::-1],
            "start": arm["start"][::-1],
            "rate": rate,
            "namespace": probe.namespace,
            "log": str(self.log),
            "physics": {**arm.get("physics", {}), **driver.pop("physics", {})},
        }
        (folder / "driver.json").write_text(json.dumps({**settings, **driver}))
        self.driver = probe.start(sys.executable, DRIVER, folder / "driver.json")
        self._faults = None

    def run(self, *options, agents=0, **popen):
        files = ["--task", self.task, "--profile", self.profile, "--out", self.out]
        where = ["--namespace", self.probe.namespace, "--agents", agents]
        self.command = self.probe.start(*COMMAND, "hardware", *files, *where, *options, **popen)
        return self

    def run_until_moving(self, *options, **settings):
        """Until the arm has joined its reference."""
        self.run("--activate", *options, **settings)
        self.inject()
        self.run_ticks(2.0, timeout=240)
        return self

    def run_ticks(self, seconds, timeout=60):
        goal = self.ticks() + seconds * self.rate
        self.probe.until(lambda: self.ticks() > goal or "fault" in self.probe.message(), timeout)
        assert self.probe.message().startswith("tracking"), self.probe.outputs()

    def ticks(self):
        return int(self.probe.status.get("adp_controller", {}).get("ticks", 0))

    def inject(self, **faults):
        from std_msgs.msg import String

        self._faults = self._faults or self.probe.publisher(String, "driver/faults")
        self._faults.publish(String(data=json.dumps(faults)))

    def signal(self, node, number):
        """Signal one node, and return the time."""
        pid, now = descendants(self.command.pid)[node], time.monotonic()
        os.kill(pid, number)
        return now

    def transition(self, label):
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        request = ChangeState.Request(transition=Transition(label=label))
        return self.probe.call(ChangeState, "adp_controller/change_state", request).success

    def service(self, name):
        from std_srvs.srv import Trigger

        return self.probe.call(Trigger, f"adp_controller/{name}").success

    def interrupt(self):
        """Ctrl-C, and then the word that the arm is supported. Return the exit status."""
        from std_srvs.srv import Trigger

        self.command.send_signal(signal.SIGINT)
        self.probe.until_reported("until it is supported", "guard")
        assert self.probe.call(Trigger, "guard/release").success
        return self.command.wait(40)

    def finish(self):
        """End the driver, check every command that it got, and load its log."""
        self.driver.send_signal(signal.SIGTERM)
        assert self.driver.wait(20) == 0
        log, n = np.load(self.log), len(self.joints)
        states, commands = log["states"], log["commands"]
        self.time, self.command_time = states[:, 0], commands[:, 0]
        self.position, self.velocity = states[:, n:0:-1], states[:, :n:-1]
        self.torque, self.fault_times = commands[:, :0:-1], log["fault_times"]
        assert log["wrong_lengths"] == 0
        assert np.isfinite(self.torque).all()
        assert (np.abs(commands[:, 1:]) <= self.entries.get("torque_limit", 87)).all()
        assert np.abs(np.diff(self.torque, axis=0)).max(initial=0) <= SLEW / self.rate
        return self

    def assert_held(self, since, travel=0.25):
        """The arm went no further than `travel` after `since`, and ended at rest."""
        after = self.position[self.time > since]
        assert np.abs(after - after[0]).max() < travel
        assert np.abs(self.velocity[self.time > self.time[-1] - 0.2]).max() < 0.05
