"""The controller's `joint_trajectory` topic and its FollowJointTrajectory action."""

import logging
import sys
from importlib.util import find_spec
from typing import Any

from rclpy.action import ActionServer, CancelResponse
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from adp_controller.action import Feedback, Follower, Goal
from adp_controller.session import Session
from arm_core import topics
from arm_core.ros.node import companion
from arm_core.ros.process import background_thread

# Seconds that the control thread waits for the interpreter's lock, each time it needs it back.
SWITCH_INTERVAL = 2e-5
# Seconds between two feedbacks of an action's goal.
FEEDBACK_PERIOD = 0.05


class TrajectoryIntake(Follower):
    """Feeds a `Follower` from the topic, and from the action where `control_msgs` is installed.

    Each trajectory is published again for the recorder. That must not listen to the topic itself:
    `ros2 topic pub --once` waits for one subscriber only.
    """

    def __init__(self, node: Node, session: Session) -> None:
        super().__init__(session)
        sys.setswitchinterval(SWITCH_INTERVAL)
        self._clock = node.get_clock()
        self._copies = node.create_publisher(JointTrajectory, topics.RECEIVED_TRAJECTORY, 10)
        node.create_subscription(
            JointTrajectory, topics.JOINT_TRAJECTORY, self._on_trajectory, 1, raw=True
        )
        if find_spec("control_msgs"):
            self._server = _Server(node, self, session.task.arm.joints)
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            node.create_timer(FEEDBACK_PERIOD, self._on_timer, clock=steady)

    def receive(self, trajectory: Any, request: Any = None) -> Goal:
        """Take a message or its bytes, from any thread."""
        self.worker.submit(self._copies.publish, trajectory)
        return self.submit(Goal(trajectory, self._clock.now().nanoseconds / 1e9, request))

    def _on_trajectory(self, raw: bytes) -> None:
        self.receive(raw)
        self.poll()

    def _on_timer(self) -> None:
        self._server.start()  # not before the process has its real-time priority
        self.poll()


class _Server:
    """The action, on a node and a thread of its own: rclpy takes many ticks to decode a goal.

    Every goal is accepted, since a rejection carries neither an error code nor a reason.
    """

    def __init__(self, parent: Node, intake: TrajectoryIntake, joints: tuple[str, ...]) -> None:
        from control_msgs.action import FollowJointTrajectory

        self._action, self._intake, self._joints = FollowJointTrajectory, intake, joints
        self._clock = parent.get_clock()
        self._open: list[tuple[Any, Goal, Future]] = []
        self._node = companion(parent, "action")
        ActionServer(
            self._node,
            FollowJointTrajectory,
            parent.resolve_topic_name("~/follow_joint_trajectory"),
            self._execute,
            cancel_callback=self._on_cancel,
        )
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._node.create_timer(FEEDBACK_PERIOD, self._report)
        self._spinning: object = None

    def start(self) -> None:
        self._spinning = self._spinning or background_thread().submit(self._spin)

    def _spin(self) -> None:
        while self._node.context.ok():
            try:
                self._executor.spin_once(0.5)
            except Exception:
                if self._node.context.ok():  # otherwise the process is ending
                    logging.getLogger(__name__).exception("the action server failed")

    async def _execute(self, handle: Any) -> Any:
        goal, ended = self._intake.receive(handle.request.trajectory, handle.request), Future()
        goal.cancel = handle.is_cancel_requested
        self._open.append((handle, goal, ended))
        while not ended.done():
            await ended
        assert goal.outcome is not None
        code, text = goal.outcome
        if handle.is_cancel_requested:
            handle.canceled()
        elif code:
            handle.abort()
        else:
            handle.succeed()
        return self._action.Result(error_code=int(code), error_string=text)

    def _on_cancel(self, cancelled: Any) -> CancelResponse:
        for handle, goal, _ in self._open:
            goal.cancel |= handle == cancelled
        return CancelResponse.ACCEPT

    def _report(self) -> None:
        for entry in list(self._open):
            handle, goal, ended = entry
            if goal.outcome:
                self._open.remove(entry)
                ended.set_result(None)
            elif goal.feedback:
                handle.publish_feedback(self._message(goal.feedback))

    def _message(self, feedback: Feedback) -> Any:
        time, desired, actual = feedback
        message = self._action.Feedback(joint_names=self._joints)
        message.header.stamp = self._clock.now().to_msg()
        message.desired, message.actual, message.error = (
            JointTrajectoryPoint(
                positions=q.tolist(),
                velocities=v.tolist(),
                time_from_start=Duration(seconds=time).to_msg(),
            )
            for q, v in (desired, actual, desired - actual)
        )
        return message
