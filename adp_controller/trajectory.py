"""From a trajectory_msgs/JointTrajectory to a reference."""

from typing import Any

import numpy as np

from adp_controller.wire import decode
from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds, check_reference
from arm_core.model.references import Reference, Samples, Waypoints

MAX_POINTS = 20_000
MAX_BYTES = 32 * 2**20
# How far, in rad or m, a trajectory's point at time zero may lie from the present reference.
START_TOLERANCE = 0.1
# Dynamics calls hold the interpreter's lock, so they are kept this short for the control thread.
CHECKS_PER_CALL = 32


def read_trajectory(
    raw: bytes, arm: Arm, bounds: Bounds | None, now: float, stamp: float, present: Samples
) -> Reference:
    """Check a trajectory, and return a reference that starts from the present one.

    As in ros2_control, a stamp of zero means now, points in the past are skipped, and a trajectory
    without points means stop.

    Args:
        raw: The message as CDR bytes.
        now: The time on the reference's clock.
        stamp: The same instant on the clock of the message's stamp.
        present: The reference's position, velocity and acceleration at `now`.
    """
    if len(raw) > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES >> 20} MiB; send it in parts")
    message = decode(raw, "trajectory_msgs/msg/JointTrajectory")
    times, columns = _points(message, arm)
    start = _seconds(message.header.stamp)
    times += now + (start - stamp if start else 0.0)
    ahead = times > now + 1e-6
    if times.size and not ahead.any():
        raise InputError("it has no point in the future; check its stamp and `time_from_start`")
    if not ahead.all():
        _check_start(arm, [np.interp(now, times, joint) for joint in columns[0].T], present[0])
    rows = [np.vstack([first, rest[ahead]]) for first, rest in zip(present, columns, strict=False)]
    reference = Waypoints(np.append(now, times[ahead]), *rows)
    checks = np.union1d(np.linspace(now, reference.time[-1], 500), reference.time)
    for first in range(0, len(checks), CHECKS_PER_CALL):
        check_reference(arm, reference, checks[first : first + CHECKS_PER_CALL], bounds)
    return reference


def _seconds(time: Any) -> float:
    return float(time.sec + time.nanosec * 1e-9)


def _points(message: Any, arm: Arm) -> tuple[Array, list[Array]]:
    """Times from the start; and positions, and velocities and accelerations if all points have."""
    points, names = message.points, list(message.joint_names)
    if not points:
        return np.empty(0), [np.empty((0, arm.dof))] * 3
    if len(points) > MAX_POINTS:
        raise InputError(f"it has over {MAX_POINTS} points; send it in parts")
    for name in names:
        if name not in arm.joints:
            raise UnknownNameError("joint", name, arm.joints)
    if sorted(names) != sorted(arm.joints):
        raise InputError(f"it must name each of these joints once: {', '.join(arm.joints)}")
    times = np.array([_seconds(point.time_from_start) for point in points])
    if (np.diff(times) <= 0).any():
        raise InputError("its `time_from_start` does not increase from point to point")
    columns: list[Array] = []
    for field in ("positions", "velocities", "accelerations"):
        rows = [getattr(point, field) for point in points]
        if columns and not all(len(row) for row in rows):
            break
        if any(len(row) != arm.dof for row in rows) or not np.isfinite(rows).all():
            raise InputError(f"its {field} are not one finite number for each joint")
        columns.append(np.array(rows)[:, [names.index(joint) for joint in arm.joints]])
    return times, columns


def _check_start(arm: Arm, start: Any, present: Array) -> None:
    distance = np.abs(start - present)
    if distance.max() > START_TOLERANCE:
        raise InputError(
            f"it starts {distance.max():.3g} away from joint '{arm.joints[distance.argmax()]}'; "
            "start it at the present pose, or give its first point a later time"
        )
