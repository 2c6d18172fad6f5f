"""From state published to torque received: the controller beside nodes that only echo."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from adp_controller.nodes.controller import PRIORITY
from adp_controller.wire import CommandCodec
from arm_core import topics
from arm_core.model.arm import Arm
from arm_core.model.rotors import known_rotor_inertia
from arm_core.ros import qos
from arm_core.ros.node import run
from arm_core.ros.process import go_realtime
from arm_sim.plant import Plant
from benchmarks.common import print_table

POSES = {"two_link": [-1.0, 0.4], "panda": [0, -0.5, 0, -2, 0, 1.6, 0.8]}
WARM_UP, DURATION = 4.0, 10.0


def echo(namespace, joints):
    """As most write it: typed messages and the stock executor, with the controller's priority."""
    rclpy.init()
    node = rclpy.create_node("echo", namespace=namespace)
    publisher = node.create_publisher(Float64MultiArray, topics.COMMANDS, qos.COMMANDS)
    command = Float64MultiArray(data=[0.0] * int(joints))
    node.create_subscription(
        JointState, topics.JOINT_STATES, lambda _: publisher.publish(command), qos.STATES
    )
    go_realtime(PRIORITY)
    rclpy.spin(node)


def bare_echo(namespace, joints):
    """The peer, built like ours: bytes, the events executor, UDP, and the same priority."""

    def make_nodes():
        node = rclpy.create_node("echo", namespace=namespace)
        publisher = node.create_publisher(Float64MultiArray, topics.COMMANDS, qos.COMMANDS)
        send = publisher.handle.publish_raw
        command = serialize_message(Float64MultiArray(data=[0.0] * int(joints)))
        node.create_subscription(
            JointState, topics.JOINT_STATES, lambda _: send(command), qos.STATES, raw=True
        )
        go_realtime(PRIORITY)
        return [node]

    run(make_nodes, shared_memory=False)


def drive(namespace, robot, rate, moves):
    """A driver that times each answer. It steps its arm only after the answer has come."""
    arm, period = Arm.load(robot), 1 / int(rate)
    arm = arm.with_parameters(rotor_inertia=known_rotor_inertia(arm))
    plant = Plant(arm, POSES[robot], np.zeros(arm.dof))
    codec, state = CommandCodec(arm.joints, arm.joints), JointState(name=arm.joints)
    sent, received, ready = [], [], []

    def prepare():
        header = state.header.stamp
        header.sec, header.nanosec = divmod(round((1 + len(sent) * period) * 1e9), 10**9)
        state.position, state.velocity = plant.position.tolist(), plant.velocity.tolist()
        state.effort = arm.gravity(plant.position).tolist()
        ready[:] = [serialize_message(state)]

    def on_timer():
        if not ready:
            advance()
        raw = ready.pop()
        sent.append(time.perf_counter())
        publisher.publish(raw)

    def advance():
        if received and moves == "True":
            plant.step(period)
        prepare()

    def on_command(raw):
        received.append(time.perf_counter())
        plant.command(codec.decode(raw))
        if not ready:
            advance()

    rclpy.init()
    node = rclpy.create_node("timing_driver", namespace=namespace)
    publisher = node.create_publisher(JointState, topics.JOINT_STATES, qos.STATES)
    node.create_subscription(Float64MultiArray, topics.COMMANDS, on_command, 10, raw=True)
    node.create_timer(period, on_timer)
    executor = EventsExecutor()
    executor.add_node(node)
    go_realtime(50)
    give_up = time.perf_counter() + 240
    while time.perf_counter() < (received[0] + WARM_UP + DURATION if received else give_up):
        executor.spin_once(timeout_sec=0.1)
    timed = np.array([moment for moment in sent if moment > received[0] + WARM_UP])[:-5]
    latency = np.take(received, np.searchsorted(received, timed), mode="clip") - timed
    print(
        json.dumps([*np.percentile(latency, [50, 99]), int((latency > period).sum()), len(timed)])
    )
    executor.shutdown()


def measure(robot, rate, peer, *options):
    """Median and 99th percentile in microseconds, late answers, and states."""
    namespace, joints = f"latency_{secrets.token_hex(4)}", list(Arm.load(robot).joints)
    ourselves = [sys.executable, "-m", __spec__.name]
    sinusoid = {"offset": POSES[robot], "amplitude": 0.15, "frequency": 1.5}
    weights = {"torque_error": 1, "position": 100, "velocity": 2}
    cost = [{"feature": name, "weight": weight} for name, weight in weights.items()]
    files = {
        "task": {"robot": robot, "reference": {"sinusoid": sinusoid}, "cost": cost},
        "profile": {
            "joints": joints,
            "rate": rate,
            "adds_gravity": False,
            "effort": "torque",
            "torque_rate_limit": 1000,
            "joint_order_checked": True,
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "arm_learning", "hardware", "--namespace", namespace]
        command += ["--activate", "--excitation", "100", *options]
        for name, content in files.items():
            Path(folder, f"{name}.yaml").write_text(json.dumps(content))
            command += [f"--{name}", f"{folder}/{name}.yaml"]
        if peer:
            command = [*ourselves, peer, namespace, str(len(joints))]
        else:
            command += ["--out", f"{folder}/out"]
        with Path(folder, "log").open("w+") as log:
            subject = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                driver = [*ourselves, "drive", namespace, robot, str(rate), str(not peer)]
                answer = subprocess.check_output(driver, timeout=300)
                said = Path(log.name).read_text()
            finally:
                subject.terminate()
                subject.wait()
    # The driver's own exit is the only fault that may be there.
    if "fault" in said.replace("fault: no state", "") or "froze" in said:
        raise RuntimeError(f"the controller did not track throughout:\n{said}")
    median, tail, late, states = json.loads(answer)
    return round(1e6 * median), round(1e6 * tail), late, states


def rows():
    for robot in POSES:
        for rate in (500, 1000):
            stock, peer, ours = (measure(robot, rate, name) for name in ("echo", "bare_echo", ""))
            medians = peer[0], ours[0], round(ours[0] / peer[0], 2), stock[0]
            yield robot, rate, *medians, peer[1], ours[1], f"{ours[2]} of {ours[3]}"
    ours = measure("panda", 500, "", "--view")
    yield "panda, with --view", 500, "", ours[0], "", "", "", ours[1], f"{ours[2]} of {ours[3]}"


def main():
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    header = ["Arm", "Hz", "Echo", "Ours", "Ours over echo", "Stock echo", "Echo, 99%", "Ours, 99%"]
    print_table("Latency in µs", [*header, "Our missed ticks"], rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (echo, bare_echo, drive)}
    parts[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()
