"""A controller on an arm, from activation to a stop: what the controller node does, without ROS."""

from dataclasses import replace

import numpy as np

from adp_controller.controller import MAX_DELAY, Controller
from adp_controller.excitation import Excitation
from adp_controller.feasibility import check_for_hardware
from adp_controller.profile import Profile
from adp_controller.safety.envelope import Envelope
from adp_controller.safety.supervisor import Supervisor
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.references import Reference
from arm_core.model.task import Task

# Seconds for which a real arm holds its pose after activation, while the observer learns its load.
HOLD_TIME = 0.5
# Joint speed on the way to a reference: this share of the limit, and at most this in rad/s or m/s.
APPROACH_SHARE, APPROACH_SPEED = 0.25, 0.5
# Shares of the profile's rate that states must reach for activation, and keep while tracking.
RATE_TO_START, RATE_TO_GO_ON = 0.8, 0.4
# The law gets this share of the torque-rate limit. The rest absorbs jitter and changes of gravity.
SLEW_SHARE = 0.8
# An arm that moves faster than this share of its speed limit is not taken over.
REST_SHARE = 0.05


def choose_law(task: Task, law: str, on_hardware: bool) -> Task:
    """Apply the `law` parameter. The paper's law probes hard, so hardware needs it by name."""
    if law == "task" and on_hardware and task.law == "paper":
        raise InputError(
            "the task asks for the paper's law, which shakes the arm and is meant for simulation; "
            "pass law:=rollout, or law:=paper if you mean it (--law on the command line)"
        )
    return task if law == "task" else replace(task, law=law)


class Session:
    """Joins a `Controller` to a `Supervisor`. On hardware it also keeps the arm in its envelope.

    Attributes:
        time: The last tick's time on the reference's clock.
        ticks: How many states the law has answered.
        missed_ticks: How many it never saw, to judge by the stamps.
        saturated_ticks: In how many a limit changed the torque.
    """

    def __init__(
        self,
        task: Task,
        profile: Profile,
        excitation: Excitation,
        on_hardware: bool,
        lockstep: bool = False,
    ) -> None:
        self.profile = profile
        self._excited = excitation.count > 0
        self.supervisor = Supervisor(task.arm, profile)
        limits = self.supervisor.limits
        if on_hardware:
            check_for_hardware(task, limits)
        self.controller = Controller(
            task,
            profile.rate,
            torque_limit=limits.torque,
            torque_rate_limit=SLEW_SHARE * limits.torque_rate if on_hardware else None,
            max_delay=0 if lockstep else MAX_DELAY,
            excitation=excitation,
        )
        self.envelope: Envelope | None = None
        if on_hardware:
            self.envelope = Envelope(task.arm, limits, self.controller.disturbance_limit)
        self._speed = np.minimum(APPROACH_SHARE * limits.velocity, APPROACH_SPEED)
        self._too_slow = f"states arrive too slowly for the profile's rate of {profile.rate:g} Hz"
        self._first_stamp: float | None = None
        self._start = self.time = 0.0
        self.ticks = self.missed_ticks = self.saturated_ticks = 0

    @property
    def tracking(self) -> bool:
        """Whether the law has the arm."""
        return self.supervisor.law is not None

    @property
    def excitation_over(self) -> bool:
        """Whether demonstrations were asked for, and a tick has followed the last of them."""
        controller = self.controller
        return self._excited and controller.finished and not controller.demonstration

    def refusal(self, now: float) -> str:
        """Why a real arm's states do not allow activation, or ""."""
        supervisor, states = self.supervisor, self.supervisor.states
        if not supervisor.has_states:
            return states.problem or f"no fresh, complete states on '{self.profile.states_topic}'"
        if (rate := states.rate(now)) < RATE_TO_START * self.profile.rate:
            if not states.rate_known(now):
                return "measuring the states' rate"
            return f"{self._too_slow}: at about {round(rate, -1):g} Hz"
        if (np.abs(states.velocity) > REST_SHARE * supervisor.limits.velocity + 0.05).any():
            return "the arm is moving"
        return ""

    def activate(self, command: Array | None = None, effort: Array | None = None) -> None:
        """Start to track with the next state.

        Args:
            command: What the driver is holding, if that is known.
            effort: Otherwise, the effort that it reports.
        """
        supervisor, controller = self.supervisor, self.controller
        self._first_stamp = None
        if self.envelope:
            supervisor.states.forget_jumps()
            position = supervisor.states.position
            command = self._likely_command(position, effort) if command is None else command
            supervisor.output.resume(command, position)
            self.envelope.admit(position)
            # A reference with a beginning waits for the arm: the clock starts that much below zero.
            reference = controller.task.reference
            travel = 1 + 2 * np.max(np.abs(reference.at(0.0)[0] - position) / self._speed)
            self._start = -HOLD_TIME - float(travel) if reference.end else 0.0
            controller.reset(self._start, position, 0 * position, supervisor.output.torque)
            controller.join(self._start + HOLD_TIME, position, self._speed)
        supervisor.track(self._tick)

    def follow(self, reference: Reference) -> None:
        """Track a checked reference from the next tick on."""
        if self.tracking:
            self.controller.follow(reference, self._speed)

    def review(self, now: float) -> None:
        """After a tick's command has gone out: check the arm, and get ready for the next tick."""
        supervisor, controller = self.supervisor, self.controller
        try:
            if supervisor.output.limited:
                controller.applied(supervisor.output.torque)
            self.saturated_ticks += supervisor.output.limited or controller.saturated
            supervisor.disturbance = controller.disturbance
            controller.prepare(anticipate=self.envelope is not None)
            if fault := controller.divergence or self._violation(now):
                supervisor.hold(fault)
        except Exception as error:
            supervisor.law_failed(error)

    def _tick(self, stamp: float, position: Array, velocity: Array) -> Array:
        if self._first_stamp is None:
            self._first_stamp, self.time = stamp, self._start
        time = stamp - self._first_stamp + self._start
        self.missed_ticks += max(round((time - self.time) * self.profile.rate) - 1, 0)
        self.time = time
        self.ticks += 1
        return self.controller.tick(time, position, velocity)

    def _violation(self, now: float) -> str:
        states, controller = self.supervisor.states, self.controller
        if self.envelope is None:
            return ""
        if states.rate(now) < RATE_TO_GO_ON * self.profile.rate:
            return self._too_slow
        return self.envelope.violation(
            states.position, states.velocity, controller.tracked[0], controller.disturbance
        )

    def _likely_command(self, position: Array, effort: Array | None) -> Array:
        """What the driver holds before our first command, for the rate limit to start from."""
        if self.profile.adds_gravity:
            return np.zeros_like(position)
        gravity = self.supervisor.arm.gravity(position)
        if effort is None or not np.isfinite(effort).all():
            return gravity
        known = {"torque": effort, "torque_without_gravity": effort + gravity}
        return known.get(self.profile.effort, gravity)
