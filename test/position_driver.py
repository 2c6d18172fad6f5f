"""A MuJoCo arm with position servos, behind a controller that acts as joint_trajectory_controller.

It shares no code with the package. It refuses what that controller's `validate_trajectory_msg`
refuses, starts each trajectory from the measured state, and serves the action if it can.
Usage: `python position_driver.py SETTINGS.json`; faults are set by JSON on `driver/faults`.
"""

import json
import math
import signal
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import rclpy
from mujoco_driver import MujocoArm
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_messages import sample
from trajectory_msgs.msg import JointTrajectory

PERIOD, SUBSTEPS, BANDWIDTH = 0.01, 5, 40.0


def seconds(duration):
    return duration.sec + duration.nanosec * 1e-9


class Driver:
    def __init__(self, settings):
        self.joints, self.faults = settings["joints"], settings.get("faults", {})
        urdf = Path(settings["urdf"]).read_text()
        self.arm = MujocoArm(urdf, self.joints, settings["start"], PERIOD / SUBSTEPS, friction=0.02)
        self.arm.model.dof_armature[:] += 0.1
        self.steps, self.clock, self.wall, self.goal = 0, 0.0, None, None
        self.log = {"position": [], "received": [], "refused": 0}
        self.hold()
        self.node = node = rclpy.create_node("arm_controller", namespace=settings["namespace"])
        self.states = node.create_publisher(JointState, "joint_states", 5)
        node.create_subscription(JointTrajectory, "~/joint_trajectory", self.on_topic, 10)
        node.create_subscription(String, "driver/faults", self.set_faults, 10)
        node.create_timer(PERIOD, self.cycle)
        if find_spec("control_msgs"):
            from control_msgs.action import FollowJointTrajectory

            self.action = FollowJointTrajectory
            ActionServer(
                node,
                FollowJointTrajectory,
                "arm_controller/follow_joint_trajectory",
                self.execute,
                goal_callback=lambda goal: GoalResponse(1 + self.valid(goal.trajectory)),
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )

    def hold(self):
        self.rows = [(-1.0, self.arm.position)]

    def valid(self, trajectory):
        points, count = trajectory.points, len(self.joints)
        valid = bool(
            not self.faults.get("inactive")
            and sorted(trajectory.joint_names) == sorted(self.joints)
            and points
            and max(map(abs, points[-1].velocities), default=0) <= np.finfo(np.float32).eps
            and (np.diff([seconds(point.time_from_start) for point in points]) > 0).all()
            and all(len(p.positions) == count and not p.effort for p in points)
            and all({len(p.velocities), len(p.accelerations)} <= {0, count} for p in points)
            and not seconds(trajectory.header.stamp)
        )
        self.log["refused"] += not valid
        return valid

    def on_topic(self, trajectory):
        if self.valid(trajectory):
            self.start(trajectory)

    def start(self, trajectory):
        order = [trajectory.joint_names.index(joint) for joint in self.joints]
        self.clock, self.rows = 0.0, [(0.0, self.arm.position, self.arm.velocity, [0] * len(order))]
        for p in trajectory.points:
            given = (np.array(x)[order] for x in (p.positions, p.velocities, p.accelerations) if x)
            self.rows.append((seconds(p.time_from_start), *given))
        self.log["received"].append(self.steps)

    async def execute(self, handle):
        self.start(handle.request.trajectory)
        self.goal = handle, Future()
        return await self.goal[1]

    def judge(self, error):
        handle, result = self.goal
        bounds = {entry.name: entry.position for entry in handle.request.path_tolerance}
        strayed = (np.abs(error) > [bounds.get(joint, math.inf) for joint in self.joints]).any()
        feedback = self.action.Feedback(joint_names=self.joints)
        feedback.error.positions = error.tolist()
        handle.publish_feedback(feedback)
        if handle.is_cancel_requested or strayed:
            self.hold()
            handle.canceled() if handle.is_cancel_requested else handle.abort()
        elif self.clock > self.rows[-1][0]:
            handle.succeed()
        else:
            return
        self.goal = None
        result.set_result(self.action.Result(error_code=-4 if strayed else 0))

    def set_faults(self, message):
        self.faults = json.loads(message.data)
        self.wall = self.arm.position if self.faults.get("blocked") else None

    def cycle(self):
        arm, index = self.arm, self.arm.index
        self.steps += 1
        self.clock += PERIOD * self.faults.get("speed", 1)
        command = sample(self.rows, self.clock)
        for _ in range(SUBSTEPS):  # critically damped, so it trails its command by 50 ms
            arm.data.qacc[index] = BANDWIDTH * (
                BANDWIDTH * (command - arm.position) - 2 * arm.velocity
            )
            mujoco.mj_inverse(arm.model, arm.data)
            arm.step(arm.data.qfrc_inverse[index], wall=self.wall)
        self.log["position"].append(arm.position.tolist())
        self.log["command"] = command.tolist()
        if self.goal:
            self.judge(command - arm.position)
        if not self.faults.get("silent"):
            state = JointState(
                name=["finger", *self.joints], position=[0.0, *arm.position.tolist()]
            )
            stamp = state.header.stamp
            stamp.sec, stamp.nanosec = divmod(round((5 + self.steps * PERIOD) * 1e9), 10**9)
            self.states.publish(state)


def main():
    stop, settings = [], json.loads(Path(sys.argv[1]).read_text())
    signal.signal(signal.SIGTERM, lambda *_: stop.append(True))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    driver, executor = Driver(settings), SingleThreadedExecutor()
    executor.add_node(driver.node)
    deadline = time.monotonic() + 300
    while not stop and time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.1)
    Path(settings["log"]).write_text(json.dumps(driver.log))
    rclpy.shutdown()


if __name__ == "__main__":
    main()
