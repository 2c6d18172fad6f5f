"""A plan on a position-controlled arm: what is sent, how it is watched, and how it is stopped.

Everything is a cubic `Spline`, which is what joint_trajectory_controller makes of points with
positions and velocities. So the path that is checked is the path that the arm is given.
"""

import math
from pathlib import Path

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.inputs import within
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.references import Spline, stop_along
from arm_core.model.scene import scene_of
from arm_core.model.task import Task
from arm_core.recordings.recorded_reference import CREEP, SHORTEST_PIECE, read_reference

# How far, in rad or m, the arm may stand from a pose and count as there.
AT_POSE = 0.02
# The move to a plan's start takes at least this long, at this share of the speed limits at most.
LEAD_IN_TIME, LEAD_IN_SHARE = 0.25, 0.25
# Seconds by which a servo may trail its command, and by which our clock may trail the controller's.
LAG, SKEW = 0.2, 0.05
# A plan may hold a torque at its limit, which the pieces between its rows pass by a little.
TORQUE_SLACK = 1.25


def read_plan(path: Path, task: Task, speed: float = 1.0) -> Spline:
    """A plan or a recording at `speed` times its own, checked against the limits and the scene."""
    arm, whole = task.arm, read_reference(path, task.arm)
    step = max(round(SHORTEST_PIECE * speed / np.median(np.diff(whole.time))), 1)
    rows = np.append(np.arange(0, len(whole.time) - 1, step), -1)
    plan = Spline(whole.time[rows] / speed, whole.position[rows], speed * whole.velocity[rows])
    with within(path):
        if (start := np.abs(plan.velocity[0])).max() > CREEP:
            raise InputError(
                f"it starts with joint '{arm.joints[start.argmax()]}' moving at "
                f"{start.max():.3g} per second; plan from rest"
            )
        check_reference(
            arm, plan, bounds=_bounds(arm, np.clip(0, arm.lower_limit, arm.upper_limit))
        )
        scene_of(task).check(plan)
    plan.velocity[-1] = 0  # the controller refuses a last speed over 1e-7
    return plan


def from_pose(plan: Spline, task: Task, pose: Array, lead_in: bool) -> tuple[Spline, float]:
    """A straight move from `pose` to the plan's start, and then the plan; and when that begins."""
    arm = task.arm
    position = plan.position + _turns(arm, pose - plan.position[0])
    distance = np.abs(position[0] - pose)
    if distance.max() > AT_POSE and not lead_in:
        raise InputError(
            f"the arm is not at the plan's start: joint '{arm.joints[distance.argmax()]}' is "
            f"{distance.max():.3g} away. Pass --lead-in to move it there first, or plan with "
            f"--start={','.join(f'{q:.4f}' for q in pose)}"
        )
    speed = np.minimum(LEAD_IN_SHARE * arm.velocity_limit, np.where(arm.prismatic, 0.1, 0.5))
    begin = LEAD_IN_TIME + float(np.max(1.5 * distance / speed))
    time, position = np.append(0, begin + plan.time), np.vstack([pose, position])
    velocity = np.vstack([0 * pose, plan.velocity])
    with within("the move to the plan's start"):
        move = Spline(time[:2], position[:2], velocity[:2])
        check_reference(arm, move, move.check_times(), _bounds(arm, pose))
        scene_of(task).check(move, leaving=True)
    return Spline(time, position, velocity), begin


def _bounds(arm: Arm, pose: Array) -> Bounds:
    """The URDF's limits, widened to where the arm stands."""
    lower, upper = np.minimum(arm.lower_limit, pose), np.maximum(arm.upper_limit, pose)
    return Bounds(lower, upper, arm.velocity_limit, TORQUE_SLACK * arm.torque_limit)


def _turns(arm: Arm, angle: Array) -> Array:
    """The whole turns in an angle, on the joints that are continuous."""
    return np.asarray(math.tau * np.round(angle / math.tau) * arm.continuous)


def describe(path: Spline, begin: float, task: Task) -> str:
    """What the arm is about to do, with a row for each joint."""
    arm, scene = task.arm, scene_of(task)
    q, v, _ = path.at(path.check_times())
    columns = (*path.position[[0, 1, -1]], q.min(axis=0), q.max(axis=0), np.abs(v).max(axis=0))
    width = max(map(len, arm.joints))
    heads = ("now", "start", "end", "lowest", "highest", "speed")
    lines = [
        f"The arm will move to the plan's start in {begin:.1f} s, and then follow the plan "
        f"for {path.end - begin:.1f} s.",
        " " * width + "".join(f"{head:>9}" for head in heads),
    ]
    for joint, *values in zip(arm.joints, *columns, strict=True):
        lines.append(f"{joint:{width}}" + "".join(f"{value:9.3f}" for value in values))
    gaps = scene.check(path, leaving=True)
    lines += [f"Nearest: {gap.link} to {gap.other}, {gap.distance:.3f} m." for gap in gaps]
    if not scene.obstacles:
        lines.append("The task lists no obstacles, so none was checked.")
    if scene.unchecked:
        lines.append(f"The links were not checked against each other: {scene.unchecked}.")
    return "\n".join(lines)


class Watch:
    """Follows a measured arm along its path.

    Args:
        lag: Seconds by which the arm may trail the path's clock.

    Attributes:
        progress: The time at which the path is nearest to the arm, of those that `lag` allows.
        error: (n,) the arm's position less the path's at that time.
    """

    def __init__(self, path: Spline, arm: Arm, lag: float = LAG) -> None:
        self.path, self._arm, self._lag = path, arm, lag
        self._times = np.linspace(0, path.end, math.ceil(path.end / 0.002) + 1)
        self._poses = path.at(self._times)[0]
        self.progress, self.error = 0.0, np.zeros(arm.dof)
        self._position = self._poses[0]

    def update(self, time: float, position: Array) -> None:
        """Take a position that was measured `time` seconds after the path was sent."""
        ends = self._times.searchsorted([time - self._lag, time + SKEW])
        first, last = ends.clip(0, len(self._times) - 1)
        errors = position - self._poses[first : last + 1]
        errors -= _turns(self._arm, errors)
        sizes = np.abs(errors).max(axis=1)
        # Where the path rests or crosses itself, the arm is taken to be on time.
        row = np.flatnonzero(sizes <= sizes.min() + 1e-4)[-1]
        self.progress, self.error = float(self._times[first + row]), errors[row]
        self._position = self._poses[first + row] + self.error

    @property
    def miss(self) -> Array:
        """(n,) how far the arm is from the path's end."""
        return np.asarray(np.abs(self._position - self._poses[-1]))

    def braking(self) -> Spline:
        """Points, from now on, that bring the arm to rest along its path."""
        stop = stop_along(self.path, self.progress)
        rows = slice(10, None, 10)
        position = np.clip(
            stop.position[rows] + self.error, self._arm.lower_limit, self._arm.upper_limit
        )
        return Spline(stop.time[rows] - self.progress, position, stop.velocity[rows])

    def holding(self, unseen: float = 0.0) -> Spline:
        """One point that holds an arm which has left its path, or went out of sight.

        An arm that has been `unseen` for some seconds may have gone on or stood still. The point
        lies just ahead of the first case, and leaves the second the time to get there gently.
        """
        ahead = unseen and unseen + LAG
        position = self.path.at(self.progress + ahead)[0] + self.error
        return Spline(np.array([ahead or LAG]), position[None], 0 * position[None])
