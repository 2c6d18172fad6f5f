"""Planning a motion under either kind of cost, and the task that tracks it."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.files import Place
from arm_core.inputs import within
from arm_core.model import batch
from arm_core.model.cost import Cost, parse_cost
from arm_core.model.kinematics import Pose, link_positions, reach
from arm_core.model.limits import Bounds, limit_excess
from arm_core.model.motion import Motion
from arm_core.model.primitive import DEFAULT_WEIGHTS, DEGREE
from arm_core.model.references import Goal, Reference
from arm_core.model.scene import scene_of
from arm_core.model.task import Task
from arm_core.optimal import planner, shaping, splines
from arm_core.optimal.planner import Plan, TooShortError
from arm_core.recordings.motion_csv import write_motion
from arm_core.task_file import as_task
from arm_learning import saving
from arm_learning.values import (
    Numbers,
    parse_duration,
    parse_position,
    parse_start,
    split_numbers,
)

MOST_VIAS = 20
MOST_ROWS = 200_000
SPAN, SPANS = 0.1, (22, 200)  # seconds in a span of an explicit cost's spline, and how many
BANDWIDTH = 15.0  # rad/s, of the default tracking cost

_log = logging.getLogger(__name__)


def plan(
    task: Task | Place,
    start: Numbers,
    duration: float | str | None = None,
    *,
    goal: Numbers | Pose | None = None,
    via: Sequence[Numbers | Pose] = (),
    via_at: Numbers | None = None,
    step: float | str | None = None,
    headroom: float | str = 0.0,
) -> Plan:
    """The cheapest motion that ends at rest, within the arm's limits and clear of the obstacles.

    Under a cost that was learned from people it ends exactly at the goal. An explicit cost pulls it
    towards the goal, and `Plan.error` says what is left.

    Args:
        task: A task with weights or a learned `primitive`, or the path of its file.
        start: (n,) joint positions in rad or m, for rest; or (2n,), with the velocities after them.
        duration: Seconds. By default the demonstrations', or more if the limits need it.
        goal: (n,) joint positions, or a link's `Pose`. By default the demonstrations' goal, or the
            task's reference.
        via: Joint positions or `Pose`s to pass through, in order.
        via_at: When to pass each, as a share of the duration. By default when it is nearest.
        step: Seconds between rows; by default the task's, or else 0.01.
        headroom: The share of each limit to leave unused, for a real arm's controller.
    """
    task = as_task(task)
    if task.from_people and task.primitive is None:
        raise InputError("it has no cost yet; use the task.yaml that `arm-learning learn` writes")
    if step is not None:
        with within("step"):
            task = replace(task, step=inputs.bounded(step, 1e-4, 10))
    with within("headroom"):
        headroom = inputs.bounded(headroom, 0, 0.9)
    state = np.array(parse_start(start, task.arm))
    request = _Request(task, state, headroom, tuple(via), _parse_shares(via_at, len(via)))
    request = request.towards(goal)
    if duration is None and task.primitive is None:
        raise InputError("duration: only a cost that was learned from people has its own; give one")
    seconds = task.primitive.duration if task.primitive and duration is None else duration
    seconds = parse_duration(seconds or 0)
    try:
        found = request.plan(seconds)
    except TooShortError as error:
        found = request.plan_more_slowly(seconds, error)
        cause = f"{seconds:g} s is too short for {error}"
        if duration is not None:
            raise InputError(f"duration: {cause}; {found.duration:g} s would do") from error
        note = f"the demonstrations' {cause}, so the plan takes {found.duration:g} s"
        found = replace(found, warnings=(*found.warnings, note))
    for sentence in found.warnings:
        _log.warning("%s%s.", sentence[0].upper(), sentence[1:])
    if found.limits:
        _log.warning("The plan reaches %s.", " and ".join(found.limits))
    return found


def _parse_shares(shares: Numbers | None, count: int) -> Array | None:
    if count > MOST_VIAS:
        raise InputError(f"via: {count} points are over the limit of {MOST_VIAS}")
    if shares is None:
        return None
    with within("via_at"):
        if not count:
            raise InputError("there is no via point; add one")
        values = inputs.vector(split_numbers(shares), [f"via {k + 1}" for k in range(count)])
        if np.diff([0, *values, 1]).min() < 0.02 - 1e-9:
            raise InputError("give rising shares of the duration, from 0.02 to 0.98 and 0.02 apart")
    return values


@dataclass(frozen=True, eq=False)
class _Request:
    """All that was asked for, but the duration. `goal` is that of a primitive."""

    task: Task
    start: Array
    headroom: float
    vias: tuple[Numbers | Pose, ...]
    shares: Array | None
    goal: Array | None = None

    @property
    def scales(self) -> Array:
        """(n,) how readily each joint gives way. One that people never moved still does."""
        if (primitive := self.task.primitive) is None:
            return np.ones(self.task.arm.dof)
        return np.maximum(primitive.scales, primitive.scales.max() / 100)

    def bounds(self, *poses: Array) -> Bounds:
        return planner.plan_bounds(self.task.arm, self.start.ravel(), self.headroom, poses)

    def joints(self, pose: Numbers | Pose, near: Array) -> Array:
        """A pose as joint positions that the arm can take."""
        scene = scene_of(self.task)
        if isinstance(pose, Pose):
            return reach(scene, pose, near, self.bounds(), self.scales)
        q = parse_position(pose, self.task.arm)
        scene.check_poses(q[None], np.zeros(1))
        return q

    def towards(self, goal: Numbers | Pose | None) -> "_Request":
        task, arm, here = self.task, self.task.arm, self.start[0]
        scene = scene_of(task)
        with within("start"):
            scene.check_poses(here[None], np.zeros(1))
        with within("goal"):
            if task.primitive:
                usual = np.clip(task.primitive.usual_goal(here), arm.lower_limit, arm.upper_limit)
                return replace(self, goal=self.joints(usual if goal is None else goal, usual))
            if goal is not None:
                return replace(self, task=task.with_goals(self.joints(goal, here)))
            if len(task.references) == 1 and isinstance(task.reference, Goal):
                scene.check(task.reference)
        return self

    def plan(self, duration: float) -> Plan:
        if self.goal is not None:
            return self._plan_primitive(self.goal, duration)
        return self._plan_explicit(duration)

    def plan_more_slowly(self, tried: float, error: TooShortError) -> Plan:
        """A plan that shows that its duration, a round number, is long enough."""
        if (primitive := self.task.primitive) and tried < primitive.duration < error.duration:
            with suppress(TooShortError):
                return self.plan(primitive.duration)
        for _ in range(3):
            digit = 10.0 ** math.floor(math.log10(error.duration) - 1)
            try:
                return self.plan(parse_duration(digit * math.ceil(error.duration / digit)))
            except TooShortError as again:
                error = TooShortError(str(again), max(again.duration, 1.5 * error.duration))
        raise InputError(
            f"found no motion within {error}. Start more slowly or farther from the limits, "
            "check that the motors can carry the arm, or give a shorter step"
        )

    def _plan_primitive(self, goal: Array, duration: float) -> Plan:
        """The motion nearest to the likeliest demonstration, on twice as many knots."""
        primitive, step = self.task.primitive, self.task.step or planner.USUAL_STEP
        assert primitive is not None
        if (count := max(math.ceil(duration / step - 1e-6), 1)) > MOST_ROWS:
            raise InputError(f"duration: {count} rows are over the limit of {MOST_ROWS}")
        size = DEGREE + 2 * (len(primitive.mean) - DEGREE) * (1 + len(self.vias) // 6)
        wish = splines.eased(primitive.coefficients(self.start[0], goal), size)
        cost = splines.deviation_cost(wish, primitive.weights, self.scales)
        found = self._shape(wish, goal, step * np.arange(count + 1.0), cost, cost)
        return replace(
            found,
            task=replace(self.task, step=step),
            warnings=tuple(primitive.warnings(self.start[0], goal)),
        )

    def _plan_explicit(self, duration: float) -> Plan:
        """The exact optimum, if nothing is in its way; otherwise the best spline to its end."""
        free, scene = self._optimum(duration), scene_of(self.task)
        task, motion = free.task, free.motion
        if not self.vias:
            try:
                spare = splines.MARGIN / 4 * ~scene.own
                gaps = scene.check(_rows(motion), spare=spare) if scene.names else ()
                return replace(free, gaps=tuple(gaps))
            except InputError:
                pass  # it is in collision
        end = motion.position[-1]
        if (scene.distances(end) < scene.required + splines.MARGIN).any():
            with within("the reference's last pose"):
                end = self.joints(free.goal, end)
        size = DEGREE + int(np.clip(free.duration / SPAN, *SPANS)) + len(self.vias)
        wish = splines.fit(_rows(motion).at(free.duration * splines.samples(size, 8)[0])[0], size)
        bending = splines.deviation_cost(wish, DEFAULT_WEIGHTS, self.scales)
        cost = splines.explicit_cost(task, free.duration, size)
        found = self._shape(wish, end, motion.time, bending, cost)
        return replace(
            free,
            motion=replace(found.motion, reference=task.reference),
            cost=found.cost / (1 if task.integrator == "rk4" else motion.step),
            limits=found.limits,
            gaps=found.gaps,
        )

    def _optimum(self, duration: float) -> Plan:
        """The optimum under an explicit cost, with position and speed in bounds between rows."""
        arm, bounds = self.task.arm, self.bounds()
        for _ in range(4):
            found = planner.solve(self.task, self.start.ravel(), duration, bounds, rest=True)
            q, v, step = found.motion.position, found.motion.velocity, found.motion.step
            assert v is not None
            speed = np.abs(v).max(axis=0) + np.abs(np.diff(v, axis=0)).max(axis=0)
            room = np.minimum(q - arm.lower_limit, arm.upper_limit - q).min(axis=0)
            if (speed < arm.velocity_limit).all() and (speed * step < room).all():
                return found
            excess = limit_excess(arm, _rows(found.motion)) * [[1], [1], [0]]
            if excess.max() <= 1e-9:
                return found
            bounds = planner.tightened(bounds, excess)
        raise InputError("step: the motion passes a limit between its rows; give a shorter step")

    def _shape(
        self, wish: Array, goal: Array, time: Array, bending: splines.Cost, cost: splines.Cost
    ) -> Plan:
        """From the spline that the cost would like: its path by `bending`, its timing by `cost`."""
        scene, size = scene_of(self.task), len(wish)
        vias = self._place_vias(wish)
        bounds = self.bounds(goal, *vias[1])
        problem = splines.Problem(scene, bounds, time[-1], self.start, goal, vias, size)
        shown = cost is bending
        path, bending = shaping.find_path(problem, bending, wish, shown)
        timing = bending if shown else cost
        motion, coefficients = shaping.find_motion(problem, timing, path, time, shown)
        limits = planner.touched_limits(scene.arm, bounds, motion, 8 * splines.MARGIN)
        price = float(np.sum(cost(coefficients).values ** 2))
        return Plan(self.task, motion, price, limits, goal, tuple(scene.check(_rows(motion))))

    def _place_vias(self, wish: Array) -> tuple[Array, Array]:
        """Each via point's phase and joint positions, given the motion without them."""
        arm, (phase, bases) = self.task.arm, splines.samples(len(wish), 8)
        path, count = bases[0] @ wish, len(self.vias)
        spacing, phases, poses = 0.3 / (count + 1), [0.0], []
        for index, via in enumerate(self.vias):
            with within(f"via {index + 1}"):
                if self.shares is not None:
                    phases.append(self.shares[index])
                else:
                    if isinstance(via, Pose):
                        places = link_positions(arm, via.link, path)
                        misses = places - inputs.vector(via.position, ("x", "y", "z"))
                    else:
                        misses = path - parse_position(via, arm)
                    nearest = phase[np.linalg.norm(misses, axis=1).argmin()]
                    latest = 1 - spacing * (count - index)
                    phases.append(float(np.clip(nearest, phases[-1] + spacing, latest)))
                poses.append(self.joints(via, path[np.abs(phase - phases[-1]).argmin()]))
        return np.array(phases[1:]), np.reshape(poses, (count, arm.dof))


def _rows(motion: Motion) -> Reference:
    """A plan's rows, as a controller reads them."""
    from arm_core.recordings.recorded_reference import reference_through

    return reference_through(motion)


def tracking_task(plan: Plan, path: Place) -> Task:
    """The plan's task, with the plan as its reference, for `track`, `demo` and `hardware`.

    A cost that was learned from people gives way to one that makes each joint a critically damped
    spring of `BANDWIDTH` rad/s.

    Args:
        plan: What `plan` returned.
        path: The CSV file that will hold the plan, to which the task's file will point.
    """
    task = plan.task.with_entries(primitive=None, reference={"recording": Path(path).resolve()})
    return replace(
        task,
        references=(_rows(plan.motion),),
        goal_per_motion=False,
        cost=_tracking_cost(plan) if task.from_people else task.cost,
    )


def _tracking_cost(plan: Plan) -> Cost:
    """Σ (μ / inertia)² + ω⁴·e² + 2ω²·ė², with the inertia that each joint feels along the plan."""
    arm, poses = plan.task.arm, plan.motion.position
    with within("robot: tracking needs its dynamics"):
        arm.require_inertia()
    inverse = np.linalg.inv(batch.mass_matrices(arm, poses[:: max(len(poses) // 20, 1)]))
    inertia = 1 / np.einsum("kjj->kj", inverse).mean(axis=0)
    # A light wrist still has friction to overcome, and a rotor that the URDF does not show.
    heaviest = [inertia[arm.prismatic == sliding].max() for sliding in arm.prismatic]
    effort = np.maximum(inertia, np.divide(heaviest, 20)) ** -2.0
    weights = {"torque_error": effort, "position": BANDWIDTH**4, "velocity": 2 * BANDWIDTH**2}
    rounded = np.vectorize(lambda weight: float(f"{weight / effort.min():.3g}"))
    terms = [{"feature": name, "weight": rounded(w).tolist()} for name, w in weights.items()]
    return parse_cost(terms, arm)


@saving.save.register
def _save(plan: Plan, path: Place) -> None:
    write_motion(path, plan.motion, plan.task.arm.joints)
