"""A trajectory's life, from its check to its result: FollowJointTrajectory's logic, without ROS."""

import logging
import math
from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from adp_controller.session import Session
from adp_controller.trajectory import (
    OldStampError,
    Points,
    WrongJointsError,
    joint_index,
    read_points,
    seconds,
    trajectory_reference,
)
from adp_controller.wire import decode
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.references import Reference, Spline, stop_along
from arm_core.model.scene import scene_of
from arm_core.ros.process import background_thread

MAX_BYTES = 32 * 2**20
# A message this small may be a stop, which must not wait for the checks of others.
STOP_BYTES = 1024
# Seconds ahead at which a trajectory takes over from a moving reference. If its check ends later,
# it is made again for twice the time that it took, up to this many times.
LEAD, ATTEMPTS = 0.02, 4
# The one default tolerance: the speed at which the arm has arrived. A compliant arm with noisy
# velocities would keep its client waiting for the 0.01 of joint_trajectory_controller.
STOPPED_SPEED = 0.05


class Code(IntEnum):
    """The `error_code` of a FollowJointTrajectory result."""

    SUCCESSFUL = 0
    INVALID_GOAL = -1
    INVALID_JOINTS = -2
    OLD_HEADER_TIMESTAMP = -3
    PATH_TOLERANCE_VIOLATED = -4
    GOAL_TOLERANCE_VIOLATED = -5


_CODES: dict[type, Code] = {
    WrongJointsError: Code.INVALID_JOINTS,
    OldStampError: Code.OLD_HEADER_TIMESTAMP,
}


class Outcome(NamedTuple):
    """How a goal ended."""

    code: Code
    text: str


class Feedback(NamedTuple):
    """Seconds into the trajectory, and the desired and actual [position, velocity], (2, n) each."""

    time: float
    desired: Array
    actual: Array


@dataclass(frozen=True, eq=False)
class Tolerances:
    """Bounds (2, n) on the errors of position and velocity, and the seconds left to arrive in."""

    path: Array
    goal: Array
    goal_time: float

    @classmethod
    def of(cls, request: Any, arm: Arm) -> "Tolerances":
        """Those of an action's goal, where 0 means the default and −1 means none."""
        path, goal = np.full((2, 2, arm.dof), np.inf)
        goal[1] = STOPPED_SPEED
        for bounds, given in ((path, request.path_tolerance), (goal, request.goal_tolerance)):
            for entry in given:
                joint = joint_index(entry.name, arm)
                for row, value in enumerate((entry.position, entry.velocity)):
                    bounds[row, joint] = _tolerance(value, bounds[row, joint])
        return cls(path, goal, _tolerance(seconds(request.goal_time_tolerance), math.inf))


def _tolerance(value: float, default: float) -> float:
    if not (value >= 0 or value == -1):
        raise InputError(f"a tolerance is {value:g}; give a positive one, 0 for the default, or -1")
    return math.inf if value == -1 else value or default


@dataclass(eq=False)
class Goal:
    """One trajectory. Any thread may set `cancel`, and read `feedback` and `outcome`.

    Attributes:
        trajectory: A JointTrajectory, or its CDR bytes.
        arrival: When it came, on the clock of its stamp.
        request: The FollowJointTrajectory goal that it came in, if any.
    """

    trajectory: Any
    arrival: float
    request: Any = None
    cancel: bool = False
    feedback: Feedback | None = None
    outcome: Outcome | None = None


@dataclass(eq=False)
class _Job:
    """A goal that the follower has taken on. Times are on the reference's clock."""

    goal: Goal
    received: float
    activation: int
    points: Points | None = None
    tolerances: Tolerances | None = None
    stamp: float = 0.0
    start: float = 0.0
    end: float = 0.0
    attempts: int = 0
    checked: float = 0.0
    waits: bool = False
    reference: Future[Spline] = field(default_factory=Future)


class Follower:
    """Checks trajectories in a second thread, hands them to a session, and watches them.

    A trajectory that passes its check replaces the one under way; one that fails changes nothing.

    Attributes:
        verdict: What became of the last trajectory.
    """

    def __init__(self, session: Session, worker: Executor | None = None) -> None:
        self._session = session
        self._arm = session.supervisor.arm.with_parameters()  # an arm serves one thread
        self._scene = scene_of(session.task)
        self.worker = worker or background_thread()
        self._arrived: deque[tuple[Goal, int]] = deque()
        self._pending: _Job | None = None
        self._active: _Job | None = None
        self.verdict = "none yet"

    def submit(self, goal: Goal) -> Goal:
        """Take a goal, from any thread."""
        self._arrived.append((goal, self._session.activations))
        return goal

    def poll(self) -> None:
        """Move the goals on. Call it from the session's thread, between ticks, active or not."""
        session = self._session
        for job in (self._pending, self._active):
            if job and not (session.tracking and job.activation == session.activations):
                why = session.supervisor.fault or "it was deactivated"
                self._end(job.goal, Code.INVALID_GOAL, f"dropped: the controller stopped: {why}")
            elif job and job.goal.cancel:
                self._stop(job.goal, Code.SUCCESSFUL, "cancelled")
        while self._arrived and (session.engaged or not session.tracking):
            self._receive(*self._arrived.popleft())
        if self._pending and self._pending.reference.done():
            self._hand_over(self._pending)
        if self._active:
            self._watch(self._active)

    def _receive(self, goal: Goal, activation: int) -> None:
        session, raw = self._session, goal.trajectory
        if not session.tracking or activation != session.activations:
            self._end(goal, Code.INVALID_GOAL, "refused: the controller is not active")
            return
        if self._pending:
            self._end(self._pending.goal, Code.INVALID_GOAL, "replaced by a newer trajectory")
        if isinstance(raw, bytes) and len(raw) < STOP_BYTES and not _decode(raw).points:
            self._stop(goal, Code.SUCCESSFUL, "followed")
            self.verdict = "followed"
        else:
            self._pending = _Job(goal, session.time, activation)
            self._check(self._pending, LEAD)

    @property
    def _next_tick(self) -> float:
        return self._session.time + self._session.controller.period

    def _check(self, job: _Job, lead: float) -> None:
        job.attempts, job.checked = job.attempts + 1, self._session.time
        job.reference = self.worker.submit(self._build, job, self._session.controller.path, lead)

    def _build(self, job: _Job, path: Reference, lead: float) -> Spline:
        """In the second thread: `path` up to `lead` seconds ahead, and then the trajectory."""
        session, goal = self._session, job.goal
        if job.points is None:
            message = goal.trajectory
            message = _decode(message) if isinstance(message, bytes) else message
            job.points = read_points(message, self._arm, goal.arrival)
            job.stamp = seconds(message.header.stamp)
            if goal.request is not None:
                job.tolerances = Tolerances.of(goal.request, self._arm)
                if goal.request.multi_dof_trajectory.points:
                    raise InputError("it has a `multi_dof_trajectory`, and the arm's base is fixed")
        # An arm at rest can wait for the check, however long it takes, and begin then.
        at_rest = path.end is not None and path.end < job.received
        job.waits = at_rest and job.stamp <= goal.arrival
        now = job.checked = session.time
        job.start = job.received if job.waits else now + session.controller.period + lead
        time = job.points.time + (job.received if job.stamp else job.start)
        job.end = float(time[-1])
        bounds = session.envelope.bounds if session.envelope else None
        reference = trajectory_reference(
            replace(job.points, time=time), self._arm, bounds, job.start, path.at(job.start)
        )
        self._scene.check(reference.delayed(-job.start), leaving=True)
        if job.waits:
            return reference
        before = np.linspace(now, job.start, math.ceil((job.start - now) / 0.005) + 1)
        return Spline(before, *path.at(before)[:2]).then(reference)

    def _hand_over(self, job: _Job) -> None:
        if error := job.reference.exception():
            self._end(job.goal, _CODES.get(type(error), Code.INVALID_GOAL), f"refused: {error}")
            return
        reference, now = job.reference.result(), self._next_tick
        if job.waits:
            # Not at once: the controller fades a switch's step in torque, and the arm would lag.
            reference = reference.delayed(delay := now + LEAD - job.start)
            job.start, job.end = job.start + delay, job.end + delay
        moved = np.abs(reference.at(now)[0] - self._session.controller.path.at(now)[0]).max()
        if now <= job.start and moved < 1e-4:
            self._pending = None
            self._follow(reference, "a newer trajectory")
            self._active, self.verdict = job if job.tolerances else None, "followed"
        elif job.attempts < ATTEMPTS:
            self._check(job, LEAD + 2 * (now - job.checked))
        else:
            why = "refused: the arm moved on during each check; stop it, and send this again"
            self._end(job.goal, Code.INVALID_GOAL, why)

    def _follow(self, reference: Reference, what: str) -> None:
        if self._active:
            self._end(self._active.goal, Code.INVALID_GOAL, f"preempted by {what}")
        self._session.follow(reference)

    def _watch(self, job: _Job) -> None:
        session, tolerances = self._session, job.tolerances
        states = session.supervisor.states
        if session.time < job.start or tolerances is None:
            return
        desired = np.array(session.controller.tracked[:2])
        actual = np.array((states.position, states.velocity))
        job.goal.feedback = Feedback(session.time - job.start, desired, actual)
        late, error = session.time - job.end, np.abs(desired - actual)
        bounds = tolerances.path if late <= 0 else tolerances.goal
        if (error <= bounds).all():
            if late > 0:
                self._end(job.goal, Code.SUCCESSFUL, "arrived")
        elif late <= 0 or late > tolerances.goal_time:
            row, joint = np.unravel_index(np.argmax(error / bounds), error.shape)
            code = Code.PATH_TOLERANCE_VIOLATED if late <= 0 else Code.GOAL_TOLERANCE_VIOLATED
            text = (
                f"aborted: the {('position', 'velocity')[row]} of joint "
                f"'{self._arm.joints[joint]}' is {error[row, joint]:.3g} off, beyond its "
                f"{'path' if late <= 0 else 'goal'} tolerance of {bounds[row, joint]:.3g}"
            )
            self._stop(job.goal, code, text)

    def _stop(self, goal: Goal, code: Code, text: str) -> None:
        """Brake along the present path. That was checked, so a stop is never refused."""
        self._end(goal, code, text)
        self._follow(stop_along(self._session.controller.path, self._next_tick), "a stop")

    def _end(self, goal: Goal, code: Code, text: str) -> None:
        if self._pending and self._pending.goal is goal:
            self._pending.reference.cancel()
            self._pending = None
        if self._active and self._active.goal is goal:
            self._active = None
        goal.outcome, self.verdict = Outcome(code, text), text
        if code:
            logging.getLogger(__name__).warning("trajectory %s", text)


def _decode(raw: bytes) -> Any:
    if len(raw) > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES >> 20} MiB; send it in parts")
    return decode(raw, "trajectory_msgs/msg/JointTrajectory")
