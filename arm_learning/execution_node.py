"""The node behind `execute`: it asks, sends a path to joint_trajectory_controller, and watches."""

import math
import select
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Generator
from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from arm_core.arrays import Array
from arm_core.errors import ArmLearningError, InputError
from arm_core.model.references import Spline
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, node_task
from arm_learning import execution
from arm_learning.execution import AT_POSE, LAG, Watch

PERIOD = 0.02
# Seconds to wait for the driver, for its next state, and for the arm to settle at the end.
CONNECT_TIME, STATE_TIME, SETTLE_TIME = 15.0, 0.4, 2.0

Steps = Generator[None, None, Any]


class InterruptedRunError(ArmLearningError):
    """A signal ended the run."""

    exit_status = 130


class _Topic:
    """The controller's topic, which gives no answer. It takes no empty trajectory for a stop."""

    lag, failure = LAG, ""

    def __init__(self, node: Node, controller: str, joints: tuple[str, ...]) -> None:
        self._publisher = node.create_publisher(
            JointTrajectory, f"{controller}/joint_trajectory", 5
        )
        self.name, self._joints = f"topic {self._publisher.topic_name}", joints

    def ready(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def prepare(self, path: Spline, tolerance: float) -> None:
        self._message = trajectory_message(path, self._joints)

    def send(self) -> None:
        self._publisher.publish(self._message)

    def finished(self, late: float) -> bool:
        return late > 0

    def stop(self, points: Spline) -> None:
        self._publisher.publish(trajectory_message(points, self._joints))

    def stopped(self) -> bool:
        return bool(self._publisher.wait_for_all_acked(Duration(seconds=PERIOD)))


class _Action:
    """The controller's action. The controller keeps the time, which a speed slider may slow."""

    lag, failure = math.inf, ""

    def __init__(self, node: Node, controller: str, joints: tuple[str, ...]) -> None:
        from control_msgs.action import FollowJointTrajectory

        name = node.resolve_topic_name(f"{controller}/follow_joint_trajectory")
        self._client = ActionClient(node, FollowJointTrajectory, name)
        self.name, self._joints, self._goal = f"action {name}", joints, FollowJointTrajectory.Goal()
        self._handle: Any = None
        self._over = self._cancel = False

    def ready(self) -> bool:
        return bool(self._client.server_is_ready())

    def prepare(self, path: Spline, tolerance: float) -> None:
        from control_msgs.msg import JointTolerance

        bounds = tolerance + LAG * np.abs(path.velocity).max(axis=0)
        self._bounds = dict(zip(self._joints, bounds.tolist(), strict=True))
        self._goal.trajectory = trajectory_message(path, self._joints)
        self._goal.path_tolerance = [
            JointTolerance(name=joint, position=bound) for joint, bound in self._bounds.items()
        ]
        self._goal.goal_time_tolerance = Duration(seconds=SETTLE_TIME).to_msg()

    def send(self) -> None:
        self._client.send_goal_async(self._goal, self._on_feedback).add_done_callback(
            self._on_answer
        )

    def finished(self, late: float) -> bool:
        return self._over

    def stop(self, points: Spline) -> None:
        self._cancel = True
        if self._handle and not self._over:
            self._handle.cancel_goal_async()

    def stopped(self) -> bool:
        return self._over

    def _on_answer(self, answer: Any) -> None:
        self._handle = answer.result()
        if not self._handle.accepted:
            self._over = True
            self.failure = "the controller rejected the goal; is it active, with the task's joints?"
            return
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._cancel:
            self._handle.cancel_goal_async()

    def _on_feedback(self, message: Any) -> None:
        """Older controllers ignore a goal's tolerances."""
        feedback = message.feedback
        for joint, error in zip(feedback.joint_names, feedback.error.positions, strict=False):
            if abs(error) > self._bounds.get(joint, math.inf):
                self.failure = f"joint '{joint}' is {abs(error):.3g} off the controller's command"

    def _on_result(self, answer: Any) -> None:
        from action_msgs.msg import GoalStatus

        self._over, result = True, answer.result().result
        if answer.result().status != GoalStatus.STATUS_SUCCEEDED:
            why = result.error_string or "cancelled"
            self.failure = f"the controller ended the goal with code {result.error_code}: {why}"


def trajectory_message(path: Spline, joints: tuple[str, ...]) -> Any:
    """Its stamp is zero, so it starts on arrival, and from where the arm then is."""
    rows = zip(path.time.tolist(), path.position.tolist(), path.velocity.tolist(), strict=True)
    points = [
        JointTrajectoryPoint(
            positions=q, velocities=v, time_from_start=Duration(seconds=t).to_msg()
        )
        for t, q, v in rows
        if t > 0
    ]
    return JointTrajectory(joint_names=joints, points=points)


class ExecutionNode(Node, Stoppable):
    """Runs `_steps`, a script that yields whenever it waits. Its options are the command's.

    Attributes:
        position: (n,) the arm's last measured position.
        path: What the arm will follow, once that is known.
    """

    def __init__(self, options: Namespace) -> None:
        super().__init__("execute", namespace=options.namespace)
        self._options, self.task = options, node_task(self, options.task)
        self._plan = execution.read_plan(options.plan, self.task, options.speed)
        self._joints = joints = self.task.arm.joints
        self.path: Spline | None = None
        self.position: Array = np.full(len(joints), np.nan)
        self._heard, self._stamp = np.full(len(joints), -np.inf), 0.0
        self._others: set[str] = set()
        self._interrupted = False
        self._states = self.create_subscription(
            JointState, options.states_topic, self._on_state, qos.STATES
        )
        link = _Action if find_spec("control_msgs") else _Topic
        self._link: _Action | _Topic = link(self, options.controller, joints)
        self._script = self._steps()
        self.create_timer(PERIOD, self._advance)

    def on_stop_request(self) -> None:
        self._interrupted = True

    def _on_state(self, state: Any) -> None:
        now, stamp = time.monotonic(), state.header.stamp
        for name, position in zip(state.name, state.position, strict=False):
            if name not in self._joints:
                self._others.add(name)
            elif math.isfinite(position):
                index = self._joints.index(name)
                self.position[index], self._heard[index] = position, now
                self._stamp = stamp.sec + stamp.nanosec * 1e-9 or now

    @property
    def _unseen(self) -> float:
        return time.monotonic() - float(self._heard.min())

    def _advance(self) -> None:
        if self.exit_status is None:
            try:
                next(self._script)
            except StopIteration:
                self.exit_status = 0
            except ArmLearningError as error:
                error.args = (f"arm-learning execute: {error}",)
                self.fail(error)

    def _until(self, condition: Callable[[], Any], seconds: float = math.inf) -> Steps:
        """Wait before anything is sent, and return whether the condition came true."""
        deadline = time.monotonic() + seconds
        while not self._interrupted:
            if (met := condition()) or time.monotonic() > deadline:
                return met
            yield
        raise InterruptedRunError("interrupted; nothing was sent")

    def _steps(self) -> Steps:
        options, link = self._options, self._link
        shown = yield from self._resting_pose()
        self.path, begin = execution.from_pose(self._plan, self.task, shown, options.lead_in)
        if not (yield from self._until(link.ready, CONNECT_TIME)):
            raise ArmLearningError(
                f"no controller serves the {link.name}; check --controller and --namespace "
                "against `ros2 control list_controllers`"
            )
        print(execution.describe(self.path, begin, self.task), flush=True)
        if not options.yes:
            print(f"To send this to the {link.name}, type `go` and Enter.", flush=True)
            yield from self._until(lambda: select.select([sys.stdin], [], [], 0)[0])
            if sys.stdin.readline().strip().lower() != "go":
                raise ArmLearningError("nothing was sent; type `go`, or pass --yes")
            pose = yield from self._resting_pose()
            if np.abs(pose - shown).max() > AT_POSE:
                raise InputError("the arm has moved since; nothing was sent. Run this again")
            self.path, _ = execution.from_pose(self._plan, self.task, pose, lead_in=True)
        watch = Watch(self.path, self.task.arm, link.lag)
        link.prepare(self.path, options.tolerance)
        print("Moving. Ctrl-C stops the arm.", flush=True)
        try:
            worst = yield from self._move(watch)
        except ArmLearningError:
            raise
        except BaseException:  # whatever ends us, nobody would watch the arm any longer
            link.stop(watch.braking())
            link.stopped()
            raise
        print(
            f"Done. The arm kept within {worst:.2g} of the path, "
            f"and ended {watch.miss.max():.2g} from the plan's last row."
        )

    def _resting_pose(self) -> Steps:
        if not (yield from self._until(lambda: self._unseen < STATE_TIME, CONNECT_TIME)):
            others = f", only for {', '.join(sorted(self._others))}" if self._others else ""
            raise ArmLearningError(
                f"no states for joint '{self._joints[self._heard.argmin()]}' on "
                f"{self._states.topic_name}{others}; check --namespace and --states-topic"
            )
        before = self.position.copy()
        yield from self._until(lambda: False, 0.25)
        if np.abs(self.position - before).max() > AT_POSE / 2:
            raise InputError("the arm is moving; nothing was sent. Wait until it rests")
        return self.position.copy()

    def _move(self, watch: Watch) -> Steps:
        """Send the path, see the arm to its end, and return the largest error on the way."""
        link, ready = self._link, time.monotonic()
        if not (yield from self._until(lambda: self._heard.min() > ready, STATE_TIME)):
            raise ArmLearningError("the states have stopped; nothing was sent")
        # The states' stamps keep the time, so that a simulator may run at any speed.
        origin = self._stamp + time.monotonic() - self._heard.max()
        link.send()
        worst, finished = 0.0, math.inf
        while True:
            yield
            now = self._stamp - origin
            if link.finished(now - watch.path.end):
                finished = min(finished, now)
            watch.update(now, self.position)
            error = watch.miss if now > finished + SETTLE_TIME else np.abs(watch.error)
            worst, joint = max(worst, error.max()), self._joints[error.argmax()]
            if self._unseen > STATE_TIME:
                why = f"no state has arrived for {STATE_TIME:g} s"
                yield from self._stop(watch.holding(self._unseen), ArmLearningError(why))
            if self._interrupted:
                yield from self._stop(watch.braking(), InterruptedRunError("interrupted"))
            if link.failure:
                yield from self._stop(watch.holding(), ArmLearningError(link.failure))
            if now >= finished and watch.miss.max() <= AT_POSE:
                return worst
            if error.max() > self._options.tolerance or now > finished + SETTLE_TIME:
                why = (
                    f"joint '{joint}' is {error.max():.3g} off the plan at {now:.2f} s. Is the arm "
                    "blocked or slowed down, or the controller inactive or for other joints?"
                )
                yield from self._stop(watch.holding(), ArmLearningError(why))

    def _stop(self, points: Spline, error: ArmLearningError) -> Steps:
        self._link.stop(points)
        sent = time.monotonic()
        while (waited := time.monotonic() - sent) < points.end or not self._link.stopped():
            if waited > points.end + SETTLE_TIME:
                raise type(error)(
                    f"{error}\nThe controller has not confirmed the stop: check the arm."
                )
            yield
        raise type(error)(f"{error}\nThe controller was told to hold the arm.")
