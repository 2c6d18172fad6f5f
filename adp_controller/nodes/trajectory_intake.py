"""Taking trajectories without keeping the control thread from its ticks."""

import importlib
import logging
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor

from rclpy.node import Node
from trajectory_msgs.msg import JointTrajectory

from adp_controller.session import Session
from adp_controller.trajectory import read_trajectory
from arm_core import topics
from arm_core.model.references import Reference

# Seconds that the control thread waits for the interpreter's lock, each time it needs it back.
SWITCH_INTERVAL = 2e-5


class TrajectoryIntake:
    """Reads and checks each trajectory in a second thread. A newer one replaces an older one.

    Attributes:
        verdict: What became of the last trajectory.
    """

    def __init__(self, node: Node, session: Session) -> None:
        self._node, self._session = node, session
        self._arm = session.supervisor.arm.with_mass_scale(1.0)  # an arm serves one thread
        self._pending: Future[Reference] | None = None
        self.verdict = "none yet"
        importlib.import_module("scipy.interpolate")  # not in the middle of a motion
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._worker = ThreadPoolExecutor(1, initializer=_lower_priority)
        node.create_subscription(
            JointTrajectory, topics.JOINT_TRAJECTORY, self._on_trajectory, 1, raw=True
        )

    def poll(self) -> None:
        """Hand a finished reference to the session."""
        if self._pending is None or not self._pending.done():
            return
        finished, self._pending = self._pending, None
        if error := finished.exception():
            self._refuse(str(error))
        else:
            self._session.follow(finished.result())
            self.verdict = "followed"

    def _on_trajectory(self, raw: bytes) -> None:
        session = self._session
        if not session.tracking:
            self._refuse("the controller is not active")
            return
        if self._pending:
            self._pending.cancel()
        stamp = self._node.get_clock().now().nanoseconds / 1e9
        bounds = session.envelope.bounds if session.envelope else None
        self._pending = self._worker.submit(
            read_trajectory, raw, self._arm, bounds, session.time, stamp, session.controller.tracked
        )

    def _refuse(self, reason: str) -> None:
        self.verdict = f"refused: {reason}"
        logging.getLogger(__name__).warning("trajectory %s", self.verdict)


def _lower_priority() -> None:
    if os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
