"""From a trajectory_msgs/JointTrajectory to a reference, as joint_trajectory_controller reads it.

Two points are joined by a line, a cubic or a quintic, by what both give of velocity and
acceleration. That controller steps its command at a line's corners, and onto a first point that is
due at once. Torques cannot, so here the speed changes over a short ramp instead.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError
from arm_core.model.arm import Arm
from arm_core.model.limits import AT_REST, Bounds, check_reference
from arm_core.model.references import Samples, Spline, cubic_accelerations

MAX_POINTS, LONGEST = 20_000, 3600.0
# How far, in rad or m, a trajectory that is due at once may lie from the present reference.
START_TOLERANCE = 0.1
# A line's ramps each take this share of its time, between these seconds. Where the limits do not
# allow that, they take the longer time.
RAMP_SHARE, RAMPS = 0.15, (0.1, 0.3)
# An offset at the start fades over this many ramps.
FADE = 5
# Knots that are closer than this many seconds count as one.
INSTANT = 1e-5


class WrongJointsError(InputError):
    """A message does not name the arm's joints."""


class OldStampError(InputError):
    """A trajectory is over before it arrives."""


@dataclass(frozen=True, eq=False)
class Points:
    """A trajectory's points, with the arm's joints as columns.

    Attributes:
        time: (N,) increasing seconds.
        position: (N, n).
        velocity: (N, n), with NaN in the rows of points that give none.
        acceleration: Likewise.
    """

    time: Array
    position: Array
    velocity: Array
    acceleration: Array

    def after(
        self, time: float, position: Array, velocity: Array, acceleration: Any = 0.0
    ) -> "Points":
        """This state, and then the points that are later."""
        later = self.time > time + INSTANT
        first = (time, position, velocity, acceleration + 0 * position)
        columns = (self.time, self.position, self.velocity, self.acceleration)
        return Points(*(np.r_[[x], rest[later]] for x, rest in zip(first, columns, strict=True)))


def seconds(time: Any) -> float:
    """Of a builtin_interfaces Time or Duration."""
    return float(time.sec + time.nanosec * 1e-9)


def joint_index(name: str, arm: Arm) -> int:
    """The column of a joint that a message names."""
    if name not in arm.joints:
        raise WrongJointsError(str(UnknownNameError("joint", name, arm.joints)))
    return arm.joints.index(name)


def read_points(message: Any, arm: Arm, now: float) -> Points:
    """Check a JointTrajectory's form. Times are from `now`, which is on the clock of its stamp."""
    points = message.points
    if not 0 < len(points) <= MAX_POINTS:
        raise InputError(f"it has {len(points)} points; send from 1 to {MAX_POINTS} at a time")
    order = [joint_index(name, arm) for name in message.joint_names]
    if sorted(order) != list(range(arm.dof)):
        raise WrongJointsError(f"it must name each of these joints once: {', '.join(arm.joints)}")
    time = np.array([seconds(point.time_from_start) for point in points])
    if (np.diff(time) <= 0).any():
        raise InputError("its `time_from_start` does not increase from point to point")
    if stamp := seconds(message.header.stamp):
        time += stamp - now
        if time[-1] < 0:
            raise OldStampError(f"it ended {-time[-1]:.3g} s ago; a stamp of zero means now")
    if time[-1] > LONGEST:
        raise InputError(
            f"it ends in {time[-1]:.4g} s, over the limit of {LONGEST:g}; check its stamp's clock"
        )
    q, v, a = (_column(points, field, order) for field in ("positions", *_DERIVATIVES))
    if (np.isnan(v) & ~np.isnan(a)).any():
        raise InputError("a point has accelerations but no velocities; give both, or neither")
    if (speed := np.abs(v[-1])).max() > AT_REST:
        raise InputError(
            f"its last point has joint '{arm.joints[speed.argmax()]}' moving at "
            f"{speed.max():.3g} per second, so the arm cannot stop there; end it at rest"
        )
    v[-1] *= 0
    return Points(time, q, v, a)


_DERIVATIVES = ("velocities", "accelerations")


def _column(points: Any, field: str, order: list[int]) -> Array:
    rows = np.full((len(points), len(order)), np.nan)
    for index, point in enumerate(points):
        if len(values := getattr(point, field)) or field not in _DERIVATIVES:
            if len(values) != len(order) or not math.isfinite(sum(values)):
                raise InputError(
                    f"its {field} are not one finite number for each joint, at point {index}"
                )
            rows[index] = values
    return rows[:, np.argsort(order)]


def trajectory_reference(
    points: Points, arm: Arm, bounds: Bounds | None, start: float, present: Samples
) -> Spline:
    """A reference within the limits that leaves `present` at `start`, and follows the points.

    Args:
        points: With times on the reference's clock.
        bounds: By default the URDF's limits. An arm that is beyond them may come back.
        present: The old reference's position, velocity and acceleration at `start`.
    """
    q = present[0]
    turns = np.round((q - points.position[0]) / math.tau) * arm.continuous
    points = replace(points, position=points.position + math.tau * turns)
    if bounds:
        slack = 0.005  # a planner starts from the measured pose, which may lie a little further out
        lower = np.where(q < bounds.lower, np.maximum(q - slack, arm.lower_limit), bounds.lower)
        upper = np.where(q > bounds.upper, np.minimum(q + slack, arm.upper_limit), bounds.upper)
        bounds = replace(bounds, lower=np.minimum(lower, q), upper=np.maximum(upper, q))
    has_corners = points.time[0] < start + RAMPS[0] or np.isnan(points.velocity).any()
    refusals = []
    for ramp in RAMPS if has_corners else RAMPS[:1]:
        with np.errstate(all="ignore"):  # the check refuses what overflows
            reference = _from_present(points, arm, start, present, ramp)
            try:
                check_reference(arm, reference, bounds=bounds, origin=start)
            except InputError as refusal:
                refusals.append(refusal)
            else:
                return reference
    raise refusals[0]


def _from_present(points: Points, arm: Arm, start: float, present: Samples, ramp: float) -> Spline:
    q, v, a = present
    ahead = points.after(start, q, v)
    if line := len(ahead.time) > 1 and np.isnan(ahead.velocity[1, 0]):
        ahead = points.after(start, q, v, a)
    if points.time[0] >= start + RAMPS[0]:
        return _interpolate(ahead, ramp)
    if (early := points.time[0] - start) > INSTANT:
        speed = _velocities(points)[0]
        points = points.after(start, points.position[0] - early * speed, speed)
    path = _interpolate(points, ramp)
    offset = np.array([q, v]) - path.at(max(start, path.time[0]))[:2]
    if not (distance := np.abs(offset[0])).max() <= START_TOLERANCE:
        raise InputError(
            f"it starts {distance.max():.3g} away from joint '{arm.joints[distance.argmax()]}'; "
            "start it at the present pose, or give its first point a later time"
        )
    if line and ahead.time[1] >= start + ramp:
        return _interpolate(ahead, ramp)
    nothing = np.full((1, len(q)), np.nan)
    faded = Points(np.array([start + FADE * ramp]), np.zeros_like(nothing), nothing, nothing)
    return _sum(path, _interpolate(faded.after(start, *offset), ramp))


def _velocities(points: Points) -> Array:
    """Those given, and otherwise the points' slope, kept so low that no line is overshot."""
    time, q = points.time, points.position
    guess = np.zeros_like(q)
    if len(time) > 1:
        slope = np.diff(q, axis=0) / np.diff(time)[:, None]
        most = 2 * np.minimum(np.abs(slope[:-1]), np.abs(slope[1:])) * (slope[:-1] * slope[1:] > 0)
        guess[0], guess[1:-1] = slope[0], np.gradient(q, time, axis=0)[1:-1].clip(-most, most)
    return np.where(np.isnan(points.velocity), guess, points.velocity)


def _interpolate(points: Points, ramp: float) -> Spline:
    """A line is run at one speed, with a ramp at each end, so that it meets both of its points.

    A ramp eases in and out. A line too short for that is two ramps of constant acceleration, so
    that dense samples of a smooth curve give a smooth acceleration.
    """
    time, q, v, a = points.time, points.position, _velocities(points), points.acceleration
    given = ~np.isnan(points.velocity[:, 0])
    line = np.flatnonzero(~(given[:-1] & given[1:]))
    h = np.diff(time)[line, None]
    long = h[:, 0] >= 3 * ramp
    b = np.where(long[:, None], np.clip(RAMP_SHARE * h, ramp, RAMPS[-1]), h / 2)
    cruise = (q[line + 1] - q[line] - b * (v[line] + v[line + 1]) / 2) / (h - b)
    eased = np.zeros(len(time) + len(line) + long.sum(), dtype=bool)
    eased[line[long]] = eased[len(time) + len(line) :] = True  # the knots at which ramps begin
    time = np.r_[time, time[line] + b[:, 0], (time[line + 1] - b[:, 0])[long]]
    first, last = q[line] + b * (v[line] + cruise) / 2, q[line + 1] - b * (v[line + 1] + cruise) / 2
    q, v = np.r_[q, first, last[long]], np.r_[v, cruise, cruise[long]]
    a = np.r_[a, np.full((len(v) - len(a), v.shape[1]), np.nan)]
    time, q, v, a, eased = (column[np.argsort(time)] for column in (time, q, v, a, eased))
    quintic = ~np.isnan(a[:-1] + a[1:]) | eased[:-1, None]
    ends = np.nan_to_num([a[:-1], a[1:]])
    return Spline(time, q, v, np.where(quintic, ends, cubic_accelerations(time, q, v)))


def _sum(path: Spline, offset: Spline) -> Spline:
    """The two added, from the offset's start."""
    own = np.r_[offset.time[0], path.time[path.time > offset.time[0] + INSTANT]]
    apart = np.abs(offset.time[:, None] - own).min(axis=1) > INSTANT
    time = np.union1d(own, offset.time[apart])
    inside = np.minimum(2 * INSTANT, np.diff(time) / 4)
    times = (np.maximum(time, path.time[0]), time[:-1] + inside, time[1:] - inside)
    knots, leaving, arriving = (np.add(path.at(t), offset.at(t)) for t in times)
    return Spline(time, knots[0], knots[1], np.array([leaving[2], arriving[2]]))
