"""The node that leads `demo --teach`: it learns as `teach` does, and then has the arm go alone."""

import time
from pathlib import Path

import numpy as np
from trajectory_msgs.msg import JointTrajectory

from arm_core import topics
from arm_core.errors import ArmLearningError
from arm_core.model.motion import Motion
from arm_core.recordings.recorded_reference import reference_through
from arm_core.ros import qos
from arm_core.ros.node import run
from arm_learning.execution_node import trajectory_message
from arm_learning.msg import Tracking
from arm_learning.planning import plan
from arm_learning.saving import save
from arm_learning.system.teacher import Teacher, say
from ioc_agents.people import Fit

BEYOND = 0.5  # how far the new goal lies outside those shown, as a share of their range
SETTLING = 0.5  # seconds
PATIENCE = 120.0


class DemoTeacher(Teacher):
    """The controller begins once this node subscribes to its ticks, after the hand has let go."""

    def __init__(self) -> None:
        super().__init__()
        self._voice = self.create_publisher(JointTrajectory, topics.JOINT_TRAJECTORY, 1)
        self._plan: Motion | None = None
        self._sent = False
        self._arrival = np.inf
        self._worst = 0.0
        self._deadline = np.inf

    def greet(self) -> None:
        say(f"A simulated hand guides the arm, and {len(self.agents)} agents learn from it.")

    def on_stop_request(self) -> None:
        self.exit_status = 130 if self.exit_status is None else self.exit_status

    def update(self, fit: Fit | None) -> None:
        if time.monotonic() > self._deadline:
            raise ArmLearningError(f"the arm has not followed the plan within {PATIENCE:.0f} s")
        if self._plan or not self.feed.intake.ended:
            return
        self.feed.finish()
        learned = self.write(fit)
        low, high = learned.fit.primitive.shown[1]
        start = self.feed.intake.position
        goal = np.where(high > start, high + BEYOND * (high - low), low - BEYOND * (high - low))
        planned = plan(learned.learned_task, start, goal=goal)
        save(planned, Path(self.settings.out) / "plan.csv")
        say(f"\nNow the arm goes alone, to a goal that was never shown: {goal.round(3).tolist()}")
        self._plan, self._deadline = planned.motion, time.monotonic() + PATIENCE
        self.create_subscription(Tracking, topics.TRACKING, self._on_tick, qos.LOSSLESS)

    def _on_tick(self, tick: Tracking) -> None:
        assert self._plan
        goal, position = self._plan.position[-1], np.array(tick.position)
        if not self._sent and self._voice.get_subscription_count():
            self._sent = True
            self._voice.publish(
                trajectory_message(reference_through(self._plan), self.task.arm.joints)
            )
        self._worst = max(self._worst, np.abs(position - tick.reference_position).max())
        if np.abs(goal - tick.reference_position).max() < 1e-9:
            self._arrival = min(self._arrival, tick.time)
        if tick.time > self._arrival + SETTLING and self.exit_status is None:
            worst, miss = 1e3 * self._worst, 1e3 * np.abs(position - goal).max()
            say(f"It kept within {worst:.2g} mrad of the plan, and ended {miss:.2g} mrad off.")
            self.exit_status = 0


def main() -> int:
    """Run the demo's teacher and its agents."""
    return run(lambda: [teacher := DemoTeacher(), *teacher.agents])
