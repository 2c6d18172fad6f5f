"""Fifty agents in five processes, on real DDS."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from arm_core import topics
from arm_core.recordings.motion_csv import write_motion
from arm_core.recordings.recording import read_motions
from arm_learning.experiments import ioc
from benchmarks.common import print_table
from benchmarks.consensus import TASK, error, noisy_motions
from ioc_agents.estimator import estimate
from ioc_agents.segments import make_segments


def main(agents=50, hosted=10):
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    import rclpy
    from arm_learning.msg import Estimate

    from arm_core.ros import qos

    latest, processes = {}, []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "task.yaml").write_text(json.dumps(ioc.TASK))
        for index, motion in enumerate(noisy_motions(agents)):
            write_motion(folder / f"{index // hosted}_{index}.csv", motion, TASK.arm.joints)
        motions = read_motions(sorted(folder.glob("*.csv")), TASK)
        central = estimate(TASK, make_segments(TASK, motions))

        def finished():
            states = {(e.settled, e.demonstrations, e.digest) for e in latest.values()}
            return len(latest) == agents and states == {(True, len(motions), latest[0].digest)}

        rclpy.init()
        stack.callback(rclpy.shutdown)
        node = rclpy.create_node("watcher", namespace=f"benchmark_{secrets.token_hex(4)}")
        for agent in range(agents):
            node.create_subscription(
                Estimate, topics.estimate(agent), lambda e: latest.update({e.agent: e}), qos.LATCHED
            )
        began = time.monotonic()
        for first in range(0, agents, hosted):
            words = f"-m ioc_agents.node --ros-args -r __ns:={node.get_namespace()} "
            words += f"-p task:=task.yaml -p agents:={agents} -p id:={first} -p hosted:={hosted} "
            words += f"-p recording:=./{first // hosted}_*.csv --log-level warn"
            command = [sys.executable, *words.split()]
            processes.append(stack.enter_context(subprocess.Popen(command, cwd=folder)))
            stack.callback(processes[-1].kill)
        while not finished():
            assert time.monotonic() < began + 600, "the agents did not settle"
            rclpy.spin_once(node, timeout_sec=0.1)
        seconds, megabytes = time.monotonic() - began, sum(e.bytes_sent for e in latest.values())
        time.sleep(3)
        before = sum(cpu_seconds(process.pid) for process in processes)
        time.sleep(10)
        idle = (sum(cpu_seconds(process.pid) for process in processes) - before) / 10 / agents
    gap = error(latest.values(), central.weights)
    print_table(
        "Over ROS",
        ("Agents", "Processes", "Seconds", "MB", "From central", "Idle CPU of an agent"),
        [(agents, len(processes), round(seconds), megabytes / 1e6, f"{gap:.0e}", f"{idle:.2%}")],
    )


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
