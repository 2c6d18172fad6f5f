"""The viewer's node. It only listens, at a low priority, and takes a state when it draws one."""

import os
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pinocchio as pin
from geometry_msgs.msg import Point, Quaternion, Vector3
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import ColorRGBA
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from arm_core import topics
from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.model.scene import Obstacle, parse_obstacles
from arm_core.recordings.recorded_reference import read_reference
from arm_core.ros import qos
from arm_core.ros.node import declare, node_task, run, waiting_messages
from arm_learning.msg import Estimate
from arm_learning.system.parameters import VIEWER_PARAMETERS
from arm_learning.view.sketch import COLOURS, FLOOR_SIZE, Sketch
from ioc_agents.people import find_demonstrations

if TYPE_CHECKING:
    from arm_learning.view.browser import BrowserView

PERIOD = 0.05
# Paths and the chart are drawn again every so many periods, and reach back this many.
SLOW, TRAIL, MEMORY = 10, 100, 12_000
NICENESS = 10


class Viewer(Node):
    """Shows the arm, the reference, demonstrations, obstacles and the agents' estimates."""

    def __init__(self) -> None:
        super().__init__("viewer")
        self._settings = settings = declare(self, VIEWER_PARAMETERS)
        self._task = task = node_task(self, settings.task)
        self._sketch, self._frame = Sketch(task), task.arm.link_of(0)
        self._browser: BrowserView | None = None
        if settings.browser:
            from arm_learning.view import browser

            self._browser = browser.BrowserView(task, settings.port)
            print(f"Watch at {self._browser.url}", flush=True)
        obstacles = enumerate(parse_obstacles(task.entries)[0])
        self._markers = {f"{i}": self._obstacle(i, obstacle) for i, obstacle in obstacles}
        self._publisher = self.create_publisher(MarkerArray, topics.MARKERS, qos.LATCHED)
        plan = read_reference(Path(settings.plan), task.arm) if settings.plan else None
        self._draw("reference", self._sketch.reference(plan))

        self._pose = np.full(task.arm.dof, np.nan)
        self._poses: deque[Array] = deque(maxlen=MEMORY)
        self._estimates: dict[int, Any] = {}
        self._history: deque[tuple[float, dict[int, Any]]] = deque(maxlen=MEMORY // SLOW)
        self._periods, self._begun = 0, time.monotonic()
        # Nothing spins this node, so a state costs us nothing unless it is the newest.
        self._listener = Node(
            "_viewer_states", namespace=self.get_namespace(), use_global_arguments=False
        )
        newest = QoSProfile(depth=3, reliability=ReliabilityPolicy.BEST_EFFORT)
        topic = self.resolve_topic_name(settings.states_topic)
        self._states = self._listener.create_subscription(JointState, topic, print, newest)
        self.create_subscription(
            JointTrajectory, topics.RECEIVED_TRAJECTORY, self._on_trajectory, 1
        )
        for agent in range(settings.agents if self._browser else 0):
            self.create_subscription(
                Estimate, topics.estimate(agent), self._on_estimate, qos.LATCHED
            )
        self.create_timer(PERIOD, self._on_timer, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def destroy_node(self) -> None:
        if self._browser:
            self._browser.close()
        self._listener.destroy_node()
        super().destroy_node()

    def _on_estimate(self, estimate: Any) -> None:
        self._estimates[estimate.agent] = estimate

    def _on_trajectory(self, trajectory: Any) -> None:
        joints, names = self._task.arm.joints, list(trajectory.joint_names)
        rows = [p.positions for p in trajectory.points if len(p.positions) == len(names)]
        if rows and {*joints} <= {*names}:
            positions = np.array(rows)[:, [names.index(joint) for joint in joints]]
            self._draw("reference", self._sketch.paths([np.nan_to_num(positions)]))

    def _on_timer(self) -> None:
        for raw, _ in waiting_messages(self._states):
            state = deserialize_message(raw, JointState)
            found = dict(zip(state.name, state.position, strict=False))
            new = np.array([found.get(joint, np.nan) for joint in self._task.arm.joints])
            self._pose = np.where(np.isfinite(new), new, self._pose)
        if np.isfinite(self._pose).all():
            self._poses.append(self._pose)
            if self._browser:
                self._browser.move(self._pose)
            self._markers["arm"] = self._lines("arm", self._sketch.arm(self._pose))
        self._periods += 1
        if self._periods % SLOW == 0:
            self._draw_paths()
            self._chart()
        if self._publisher.get_subscription_count():
            self._publisher.publish(MarkerArray(markers=list(self._markers.values())))

    def _draw_paths(self) -> None:
        if len(self._poses) < SLOW:
            return
        arm, poses = self._task.arm, np.array(self._poses)
        self._draw("trail", self._sketch.paths([poses[-TRAIL:]]))
        if self._settings.demonstrations:
            poses[:, arm.continuous] = np.unwrap(poses[:, arm.continuous], axis=0)
            log = Motion(PERIOD * np.arange(len(poses), dtype=np.float64), poses)
            shown = find_demonstrations([log], growing=True)
            self._draw("demonstrations", self._sketch.paths(move.position for move in shown))

    def _chart(self) -> None:
        if not (self._browser and self._estimates):
            return
        first = self._estimates[min(self._estimates)]
        size = len(first.weights)
        weights = {i: e.weights for i, e in self._estimates.items() if len(e.weights) == size}
        self._history.append((time.monotonic() - self._begun, weights))
        histories = {
            agent: np.array([[t, *then.get(agent, [np.nan] * size)] for t, then in self._history])
            for agent in weights
        }
        lines = [f"{first.status}, from {first.demonstrations} demonstrations", first.reason]
        lines += [f"{name} {w:.4g}" for name, w in zip(first.names, first.weights, strict=False)]
        self._browser.show_estimates("\n".join(filter(None, lines)), histories)

    def _draw(self, name: str, segments: Array) -> None:
        self._markers[name] = self._lines(name, segments)
        if self._browser:
            self._browser.draw(name, segments)

    def _marker(self, name: str, kind: int, scale: Any, alpha: float = 1.0) -> Any:
        red, green, blue = (value / 255 for value in COLOURS[name])
        marker = Marker(ns=name, type=kind, color=ColorRGBA(r=red, g=green, b=blue, a=alpha))
        marker.header.frame_id, marker.scale = self._frame, _xyz(Vector3, scale)
        return marker

    def _lines(self, name: str, segments: Array) -> Any:
        marker = self._marker(name, Marker.LINE_LIST, (0.02 if name == "arm" else 0.004, 0, 0))
        marker.points = [_xyz(Point, point) for point in segments.reshape(-1, 3)]
        marker.action = Marker.ADD if len(segments) else Marker.DELETE
        return marker

    def _obstacle(self, number: int, obstacle: Obstacle) -> Any:
        size = obstacle.size or FLOOR_SIZE
        kind, scale = {
            "sphere": (Marker.SPHERE, [2 * size[0]] * 3),
            "cylinder": (Marker.CYLINDER, [2 * size[0], 2 * size[0], size[-1]]),
        }.get(obstacle.kind, (Marker.CUBE, size))
        marker = self._marker("obstacles", kind, scale, alpha=0.6)
        x, y, z, w = pin.Quaternion(obstacle.placement.rotation).coeffs().tolist()
        marker.id, marker.pose.position = number, _xyz(Point, obstacle.position)
        marker.pose.orientation = Quaternion(x=x, y=y, z=z, w=w)
        return marker


def _xyz(kind: Any, values: Any) -> Any:
    return kind(**{axis: float(value) for axis, value in zip("xyz", values, strict=True)})


def main() -> int:
    """Run the viewer."""
    os.nice(NICENESS)
    return run(lambda: [Viewer()], shared_memory=False)
