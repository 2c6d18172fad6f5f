"""A real-time MuJoCo arm that behaves like ros2_control. It shares no code with the package.

Commands have no names, and the last one is held for ever. States are best effort, shuffled, and
have extra joints. Masses and friction differ from the URDF's. Brakes hold the arm until the first
command, and while the fault `inactive` lasts, as a position controller would.

Usage: `python mujoco_driver.py SETTINGS.json`; faults are set by JSON on `driver/faults`,
and what happened is saved to the settings' `log` at exit.
"""

import contextlib
import gc
import json
import os
import signal
import sys
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import mujoco
import numpy as np
import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

EXTRA_JOINTS = ["finger", "wheel"]


class MujocoArm:
    """The physics. Vectors are in the order of `joints`."""

    def __init__(
        self,
        urdf,
        joints,
        start,
        step,
        mass_scale=1.1,
        friction=0.2,
        adds_gravity=False,
        rotor_inertia=0.0,
    ):
        root = ET.fromstring(urdf)
        for link in root.findall("link"):
            link[:] = link.findall("inertial")
        for joint in root.findall("joint"):
            if joint.get("name") not in joints:
                joint.set("type", "fixed")
                joint[:] = [child for child in joint if child.tag != "mimic"]
        root[:] = [child for child in root if child.tag in ("link", "joint")]
        ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", balanceinertia="true")
        self.model = mujoco.MjModel.from_xml_string(ET.tostring(root, encoding="unicode"))
        self.model.body_mass[:] *= mass_scale
        self.model.body_inertia[:] *= np.reshape(mass_scale, (-1, 1))
        self.model.dof_frictionloss[:] += friction
        self.model.dof_damping[:] += friction / 2
        self.model.opt.timestep = step
        self.model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        if adds_gravity:
            self.model.opt.gravity[:] = 0
        self.data = mujoco.MjData(self.model)
        self.index = np.array([self.model.joint(name).dofadr[0] for name in joints])
        self.model.dof_armature[self.index] = rotor_inertia
        mujoco.mj_setConst(self.model, self.data)
        self.data.qpos[self.index] = start

    @property
    def position(self):
        return self.data.qpos[self.index]

    @property
    def velocity(self):
        return self.data.qvel[self.index]

    def step(self, torque, push=0.0, wall=None):
        """`wall` is a pose at which a stiff obstacle pins the arm."""
        self.data.qfrc_applied[self.index] = np.asarray(torque) + push
        if wall is not None:
            self.data.qpos[self.index], self.data.qvel[:] = wall, 0
        mujoco.mj_step(self.model, self.data)
        if wall is not None:
            self.data.qpos[self.index], self.data.qvel[:] = wall, 0


class Driver:
    def __init__(self, settings):
        self.settings = settings
        self.joints = settings["joints"]
        self.period = 1 / settings["rate"]
        urdf = Path(settings["urdf"]).read_text()
        self.arm = MujocoArm(
            urdf, self.joints, settings["start"], self.period, **settings.get("physics", {})
        )
        self.order = np.random.default_rng(0).permutation(len(self.joints) + len(EXTRA_JOINTS))
        self.message = JointState(name=[(self.joints + EXTRA_JOINTS)[i] for i in self.order])
        self.torque = None
        self.faults = settings.get("faults", {})
        self.wall = None
        self.steps = 0
        self.states, self.commands, self.fault_times, self.wrong_lengths = [], [], [], 0

        self.node = node = rclpy.create_node("mujoco_driver", namespace=settings["namespace"])
        if settings.get("tells_joints", True):
            node.declare_parameter("joints", self.joints)
            node.declare_parameter("interface_name", settings.get("interface", "effort"))
        self.publisher = node.create_publisher(JointState, "joint_states", qos_profile_sensor_data)
        self.clock = settings.get("sim_time") and node.create_publisher(Clock, "/clock", 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.description = node.create_publisher(String, "robot_description", latched)
        self.description.publish(String(data=urdf))
        node.create_subscription(Float64MultiArray, "effort_controller/commands", self.command, 10)
        node.create_subscription(String, "driver/faults", self.set_faults, 10)
        node.create_timer(self.period / settings.get("speed", 1), self.cycle)

    def command(self, message):
        if len(message.data) != len(self.joints):
            self.wrong_lengths += 1
            return
        self.commands.append([time.monotonic(), *message.data])
        self.torque = None if self.faults.get("inactive") else np.array(message.data)

    def set_faults(self, message):
        self.faults = json.loads(message.data)
        self.wall = self.arm.position if self.faults.get("blocked") else None
        self.fault_times.append(time.monotonic())

    def cycle(self):
        if self.faults.get("paused"):
            return
        if self.torque is not None:
            self.arm.step(self.torque, np.array(self.faults.get("push", 0.0)), self.wall)
        self.steps += 1
        position, velocity = self.arm.position, self.arm.velocity
        self.states.append([time.monotonic(), *position, *velocity])
        stamp = 1000 + self.steps * self.period + self.faults.get("stamp_shift", 0)
        header = self.message.header.stamp
        header.sec, header.nanosec = divmod(round(stamp * 1e9), 10**9)
        if self.clock:
            self.clock.publish(Clock(clock=header))
        if self.faults.get("silent") or self.steps % self.faults.get("every", 1):
            return
        position = position + np.array(self.faults.get("offset", 0.0), dtype=float)
        effort = np.zeros(len(position)) if self.torque is None else self.torque
        if self.torque is None and not self.settings.get("physics", {}).get("adds_gravity"):
            mujoco.mj_forward(self.arm.model, self.arm.data)
            effort = self.arm.data.qfrc_bias[self.arm.index]
        extra = [0.0, float("nan")]
        self.message.position = np.append(position, extra)[self.order].tolist()
        self.message.velocity = np.append(velocity, extra)[self.order].tolist()
        self.message.effort = np.append(effort, extra)[self.order].tolist()
        self.publisher.publish(self.message)
        times = [state[0] for state in self.states[-2:]]
        if (now := time.monotonic()) - times[0] > 0.03 and len(times) == 2:
            print(
                f"{now - times[0]:.3f} s between states, {now - times[1]:.3f} s in publish",
                flush=True,
            )

    def save(self):
        np.savez(
            self.settings["log"],
            states=np.array(self.states),
            commands=np.array(self.commands).reshape(-1, len(self.joints) + 1),
            fault_times=np.array(self.fault_times),
            wrong_lengths=self.wrong_lengths,
        )


def main():
    stop = []
    signal.signal(signal.SIGTERM, lambda *_: stop.append(True))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    driver = Driver(json.loads(Path(sys.argv[1]).read_text()))
    gc.disable()  # a collection would stop the states for tens of milliseconds
    with contextlib.suppress(PermissionError):  # as ros2_control's own loop does, where it may
        for thread in os.listdir("/proc/self/task"):
            os.sched_setscheduler(int(thread), os.SCHED_FIFO, os.sched_param(50))
    executor = EventsExecutor()
    executor.add_node(driver.node)
    deadline = time.monotonic() + 600
    while not stop and time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.1)
    driver.save()
    executor.shutdown()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
