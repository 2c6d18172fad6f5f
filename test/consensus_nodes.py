"""Agent processes for the tests on real DDS, and what they report."""

import json
import sys
import time

from consensus_data import CONTENT, TASK

from arm_core import topics
from arm_core.recordings.motion_csv import write_motion


class Agents:
    """Starts agents through `probe`, and keeps each one's latest estimate."""

    def __init__(self, probe, count, **common):
        from arm_learning.msg import Estimate

        from arm_core.ros import qos

        self.probe, self.latest, self.killed = probe, {}, {}
        (probe.folder / "task.yaml").write_text(json.dumps(CONTENT))
        self.common = {"task": "task.yaml", "agents": count, **common}
        for agent in range(count):
            probe.node.create_subscription(
                Estimate, topics.estimate(agent), self._keep, qos.LATCHED
            )

    def _keep(self, estimate):
        if estimate.stamp.sec + estimate.stamp.nanosec / 1e9 > self.killed.get(estimate.agent, 0):
            self.latest[estimate.agent] = estimate

    def command(self, agent, motions=None, **parameters):
        """The command that runs an agent: on `motions` if there are any, otherwise live."""
        parameters = {**self.common, "id": agent, **parameters}
        stem = f"process{len(self.probe.processes)}"
        for index, motion in enumerate(motions or ()):
            write_motion(self.probe.folder / f"{stem}_{index:03}.csv", motion, TASK.arm.joints)
            parameters["recording"] = f"{stem}_*.csv"
        settings = [word for name in parameters for word in ("-p", f"{name}:={parameters[name]}")]
        place = ["-r", f"__ns:=/{self.probe.namespace}"]
        return [sys.executable, "-m", "ioc_agents.node", "--ros-args", *place, *settings]

    def start(self, *arguments, **parameters):
        return self.probe.start(*self.command(*arguments, **parameters))

    def kill(self, process, agent):
        """SIGKILL a process, and forget what it has said."""
        process.kill()
        process.wait()
        self.killed[agent] = time.time()
        self.latest.pop(agent, None)

    def finished(self, agents, demonstrations, timeout=120):
        """Wait until `agents` have settled together on so many demonstrations."""

        def done():
            assert all(p.poll() != 1 for p in self.probe.processes), self.probe.outputs()
            estimates = [self.latest.get(agent) for agent in agents]
            ready = all(e and e.settled and e.demonstrations == demonstrations for e in estimates)
            return ready and len({estimate.digest for estimate in estimates}) == 1 and estimates

        def heard():
            return {
                i: (e.settled, e.demonstrations, e.missed_ticks) for i, e in self.latest.items()
            }

        return self.probe.until(done, timeout, explain=heard)


def tracking_messages(motions, between=5):
    """What a controller would publish while it makes these demonstrations."""
    from arm_learning.msg import Tracking

    goal, zero = TASK.reference.position.tolist(), [0.0, 0.0]
    tick = 0
    for number, motion in enumerate(motions, start=1):
        rows = len(motion.time)
        for row in range(rows + between):
            at = min(row, rows - 1)
            yield Tracking(
                tick=tick,
                time=tick * motion.step,
                demonstration=number * (row < rows),
                position=motion.position[at].tolist(),
                velocity=motion.velocity[at].tolist(),
                torque=motion.effort[min(at, rows - 2)].tolist(),
                reference_position=goal,
                reference_velocity=zero,
                reference_acceleration=zero,
                disturbance=zero,
                name=list(TASK.arm.joints),
            )
            tick += 1
