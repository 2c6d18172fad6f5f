"""The default law, one tick at a time: the actor, around a planned return where there is one."""

import math
from dataclasses import replace
from functools import cached_property
from operator import gt

import numpy as np

from adp_controller.law import CriticState, Outlook, Target
from adp_controller.rollout import training
from adp_controller.rollout.actor import Actor, FarTerms, apply
from adp_controller.rollout.problem import Design, Job, finish
from adp_controller.rollout.returns import Return, plan_return
from adp_controller.rollout.schedule import KNOT_SPACING, schedule_job, whole_schedule, window
from arm_core.arrays import Array
from arm_core.model import batch
from arm_core.model.integrators import substeps
from arm_core.model.references import Reference
from arm_core.optimal.steps import advance

SLICES_PER_SECOND = 1000  # and at least one for each tick
# Schedules that are made between ticks: their seconds, and the knots in a slice.
WINDOW, SLICE = 6.0, 12
# Deviations in position, as shares of the working range: the actor takes over, and gives up.
ENTRY, EXIT = training.WIDEST, 2.0
# Deviations in position and in speed, as such shares, within which the actor is its linear part.
LINEAR = (0.01, 0.05)
# The `Actor.distance` from which a return is planned: at a known start, and after a push.
WORTH_PLANNING, PUSHED = 1e-8, 0.1
LEAD = 0.15  # seconds from a push to its planned return


class Ticks:
    """The actor over an outlook's ticks. Its path is the reference plus any planned return.

    Attributes:
        planned: (ticks, 2n) the return's errors.
        distance: The `Actor.distance` of the last deviation from the path, or 0 if it was small.
        limited: Whether a limit shaped the last torque.
    """

    def __init__(self, actor: Actor, plan: Return | None, outlook: Outlook) -> None:
        self.actor, self.outlook, self.distance, self.limited = actor, outlook, 0.0, False
        arm, schedule, n = actor.design.arm, actor.schedule, actor.design.arm.dof
        path, self.planned = outlook.targets, np.zeros_like(outlook.states)
        self._gains = schedule.knots.rows(schedule.optimal, outlook.centres)
        self._plan_ticks, self._plan_limited = range(0), False
        if plan is not None:
            first, last = outlook.centres.searchsorted([plan.start, plan.end]).tolist()
            self._plan_ticks, self._plan_limited = range(first, last), plan.limited
        if plan is not None and self._plan_ticks:
            rows, motion = slice(first, last), np.hstack(path[:3])
            self.planned[rows] = plan.errors(outlook.times[rows])
            self._gains[rows] += plan.extra_gain(outlook.centres[rows])
            motion[rows] += np.hstack(plan.path.at(outlook.centres[rows]))
            q, v, a = motion.reshape(-1, 3, n).swapaxes(0, 1)
            path = Target(q, v, a, batch.torques(arm, q, v, a))
        self._path, self._torques = path, path.torque.copy()
        if plan is not None and plan.correction is not None and self._plan_ticks:
            optimal = schedule.knots.rows(schedule.optimal, outlook.centres[rows])
            feedback = plan.correction.at(outlook.centres[rows])[0] - apply(
                optimal, self.planned[rows]
            )
            self._torques[rows] = outlook.targets.torque[rows] + feedback

        # The linear part knows no limits, so it serves for less as the path comes close to one.
        self._limits = lowest, highest = actor.limits(outlook.targets.position)
        rates = 4 * actor.reaction * np.hstack([path.velocity, path.acceleration])
        state = outlook.states + self.planned
        slack = np.minimum(highest - state - rates.clip(0), state + rates.clip(max=0) - lowest)
        linear = np.repeat(LINEAR, n) * actor.box
        share = (slack / (5 * linear)).min(axis=1).clip(max=1)
        self._room = share[:, None] * linear

    @cached_property
    def _nonlinear(self) -> tuple[Array, Array, Array, Array | None]:
        """The actor's gains, the path's distance from the reference, the limits and the modes."""
        actor, centres = self.actor, self.outlook.centres
        modes = actor.schedule.knots.rows(actor.far.modes, centres) if actor.far else None
        return actor.gains(centres), actor.distance(self.planned), np.stack(self._limits, 1), modes

    def torque(self, index: int, error: Array, reach: float) -> Array | None:
        """u, or None if a joint is farther from the path than `reach` times the working range."""
        on_plan = index in self._plan_ticks
        deviation = error - self.planned[index] if on_plan else error
        self.distance, self.limited = 0.0, on_plan and self._plan_limited
        if True not in map(gt, map(abs, deviation.tolist()), self._room[index].tolist()):
            linear: Array = self._torques[index] - self._gains[index].dot(deviation)
            return linear
        actor, arm, n = self.actor, self.actor.design.arm, len(error) // 2
        if (np.abs(deviation[:n]) > reach * actor.box[:n]).any():
            return None
        gains, distances, limits, modes = self._nonlinear
        path, self.distance = self._path.row(index), actor.distance(deviation)
        q, v = path.position + deviation[:n], path.velocity + deviation[n:]
        needed, mass = arm.inverse_dynamics(q, v, path.acceleration), arm.mass_matrix(q)
        gate = actor.gate(distances[index] + self.distance)
        context = None if on_plan or modes is None else (modes[index], q, path.torque)
        decision = actor.decide(gains[index], gate, deviation, needed - path.torque, mass, context)
        torque = self._torques[index] + decision.feedback
        state, bias = self.outlook.states[index] + error, needed - mass.dot(path.acceleration)
        restrained = actor.restrain(torque, state, limits[index], bias, mass)
        self.limited |= restrained is not None
        return torque if restrained is None else restrained


class RolloutLaw:
    """Runs the actor, and between ticks solves its next schedule and plans its returns.

    Attributes:
        actor: The one for the present reference and time.
        plan: The last return that was planned, if any.
    """

    probing = False

    def __init__(self, design: Design, reference: Reference) -> None:
        self.design = design
        speed = np.abs(reference.at(reference.survey_times(200))[1]).max(axis=0)
        self._first = Actor.of(
            design, whole_schedule(design, reference), design.working_range(speed)
        )
        self._first_reference = reference
        self._slices = max(round(SLICES_PER_SECOND * design.tick), 1)
        self._training: training.Background | None = None
        self._last: tuple[Ticks, int, Array, Array] | None = None
        self.follow(reference)

    def follow(self, reference: Reference) -> None:
        """Serve this reference. For a new one, there is no torque until its gains are solved."""
        self._reference, self.actor = reference, self._first
        self.plan: Return | None = None
        self._scheduling: Job[None] | None = None
        self._planning: Job[None] | None = None
        self._engaged = self.limited = False
        self.ready = reference is self._first_reference
        self._renewal = self.actor.schedule.knots.expiry - WINDOW / 2 if self.ready else -math.inf

    def train(self, seed: int, in_background: bool) -> None:
        """Give the actor far terms for the first reference, if they pass validation."""
        if in_background:
            self._training = training.Background(self._first, self._first_reference, seed)
        else:
            self._adopt(training.far_terms(self._first, self._first_reference, seed))

    def _adopt(self, far: FarTerms | None) -> None:
        in_use, self._first = self.actor is self._first, replace(self._first, far=far)
        if in_use:
            self.actor = self._first

    def look_ahead(self, outlook: Outlook) -> None:
        """Work out the path and the gains of these ticks."""
        if self._training is not None and self._training.done:
            self._adopt(self._training.result())
            self._training = None
        self._ticks = Ticks(self.actor, self.plan, outlook)

    def expect(self, time: float, error: Array, at_once: bool) -> None:
        """Plan the return from there."""
        self.plan = self._planning = None
        if self.ready and time <= self.actor.schedule.knots.expiry:
            if self.actor.distance(error) > WORTH_PLANNING:
                self._planning = self._plan_from(time, error)
            if at_once and self._planning:
                finish(self._planning)

    def work(self, time: float) -> None:
        """Advance the return that is being planned, or else the next schedule if one is due."""
        if self._planning is None and time < self._renewal:
            return
        self.ready = self.ready and time <= self.actor.schedule.knots.expiry
        for _ in range(self._slices):
            if time >= self._renewal and self._scheduling is None:
                self._scheduling = self._schedule_from(time)
            if job := (self.ready and self._planning) or self._scheduling:
                next(job, None)

    def _schedule_from(self, time: float) -> Job[None]:
        # The first gains for a new reference are wanted soon, so their knots are fewer.
        spacing = KNOT_SPACING * (1 if self.ready else 4)
        knots = window(self.design, self._reference, time, WINDOW, spacing)
        schedule = yield from schedule_job(self.design, self._reference, knots, SLICE)
        actor = Actor.of(self.design, schedule, self.actor.box)
        yield
        self.actor, self.ready, self._scheduling = actor, True, None
        self._renewal = knots.expiry - WINDOW / 2
        self.look_ahead(self._ticks.outlook)

    def _plan_from(self, time: float, error: Array) -> Job[None]:
        plan = yield from plan_return(self.actor, self._reference, time, error)
        yield
        self._use(plan)

    def _use(self, plan: Return) -> None:
        self.plan, self._planning = plan, None
        self.look_ahead(self._ticks.outlook)

    def _plan_after_push(self, time: float, error: Array) -> Job[None]:
        """Plan from where the actor will have brought the arm, and use that if it gets there."""
        actor, arm, tick = self.actor, self.design.arm, self.design.tick
        outlook = Outlook(arm, self._reference, time, tick, math.ceil(LEAD / tick) + 1)
        yield
        ticks, state = Ticks(actor, self.plan, outlook), outlook.states[0] + error
        q, v = state.reshape(2, -1)
        parts, most = substeps(arm, q, tick), self.design.bounds.torque
        for index in range(outlook.count - 1):
            if index % 3 == 0:
                yield
            predicted = state - outlook.states[index]
            if (torque := ticks.torque(index, predicted, EXIT)) is None:
                self._planning = None
                return
            for _ in range(parts):
                q, v = advance(arm.acceleration, q, v, torque.clip(-most, most), tick / parts)
            state = np.concatenate((q, v))
        expected = state - outlook.states[-1]
        plan = yield from plan_return(actor, self._reference, outlook.times[-1], expected)
        while True:
            assert self._last is not None
            ticks, index, seen, _ = self._last
            if (now := ticks.outlook.times[index : index + 1])[0] > plan.start - 1.5 * tick:
                break
            yield
        if now[0] > plan.start - tick / 2:
            predicted = plan.errors(now)[0]
        # An arm that is blocked, or is still being pushed, has not moved as the model says.
        self._planning = None
        if actor.distance(seen - predicted) < 0.1 * actor.distance(predicted - error):
            self._use(plan)

    def torque(self, index: int, error: Array) -> Array | None:
        """u, or None for a reference whose gains are not solved or an error beyond the range."""
        ticks = self._ticks
        torque = (
            ticks.torque(index, error, EXIT if self._engaged else ENTRY) if self.ready else None
        )
        self._engaged, self.limited = torque is not None, ticks.limited
        if torque is not None:
            self._last = ticks, index, error, torque
            if ticks.distance > PUSHED and self._planning is None:
                self._planning = self._plan_after_push(ticks.outlook.times[index], error)
        return torque

    def critic_state(self) -> CriticState:
        """P and the gain now, and δ = V̇ + r of equation 16 for the quadratic part V = eᵀPe."""
        arm, n = self.design.arm, self.design.arm.dof
        at_rest = self._ticks, 0, np.zeros(2 * n), self._ticks.outlook.targets.torque[0]
        ticks, index, error, torque = self._last or at_rest
        schedule, target = ticks.actor.schedule, ticks.outlook.targets.row(index)
        centre = ticks.outlook.centres[index : index + 1]
        value, later = schedule.knots.rows(schedule.value, centre + np.array([0, 1e-4]))
        gain, cost = (schedule.knots.rows(t, centre)[0] for t in (schedule.optimal, schedule.cost))
        a = arm.acceleration(target.position + error[:n], target.velocity + error[n:], torque)
        rate = np.concatenate([error[n:], a - target.acceleration])
        both = np.concatenate([error, torque - target.torque])
        running = both @ cost @ both
        bellman_error = 2 * error @ value @ rate + error @ (later - value) @ error / 1e-4 + running
        scale = self.design.cost.weights.max()
        return CriticState(
            "rollout", scale * value.ravel(), gain.ravel(), float(scale * bellman_error)
        )
