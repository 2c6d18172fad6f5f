"""An arm from activation to a stop, tracking or floating: the controller node without ROS."""

import math
from abc import ABC, abstractmethod
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from adp_controller.bridge import Detour
from adp_controller.controller import MAX_DELAY, Controller
from adp_controller.excitation import Excitation
from adp_controller.profile import Profile
from adp_controller.safety.envelope import Envelope, check_tracking
from adp_controller.safety.floating import FloatingLaw
from adp_controller.safety.handover import INACTIVE, Probe
from adp_controller.safety.supervisor import Supervisor
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.model.references import Reference, Waypoints
from arm_core.model.scene import scene_of
from arm_core.model.task import Task
from arm_core.ros.process import background_thread

# Seconds for which a real arm holds its pose after activation, while the observer learns its load.
HOLD_TIME = 0.5
# Joint speed on the way to a reference: this share of the limit, and at most this in rad/s or m/s.
APPROACH_SHARE, APPROACH_SPEED = 0.25, 0.5
# A return from a push keeps to this share of the speed limit, between the reference and the stop.
RETURN_SHARE = 0.85
# Shares of the profile's rate that states must reach for activation, and keep while tracking.
RATE_TO_START, RATE_TO_GO_ON = 0.8, 0.4
# The law gets this share of the torque-rate limit. The rest absorbs jitter and changes of gravity.
SLEW_SHARE = 0.8
# An arm that moves faster than this share of its speed limit is not taken over.
REST_SHARE = 0.05
# Seconds without motion after which a fault may be the driver's.
STILL_TIME = 0.1
BY_COMPUTED_TORQUE = "tracking by computed torque, outside the policy"
WEIGHING = "weighing the arm; keep hands off"


def choose_law(task: Task, law: str, on_hardware: bool) -> Task:
    """Apply the `law` parameter. The paper's law probes hard, so hardware needs it by name."""
    if law == "task" and on_hardware and task.law == "paper":
        raise InputError(
            "the task asks for the paper's law, which shakes the arm and is meant for simulation; "
            "pass law:=rollout, or law:=paper if you mean it (--law on the command line)"
        )
    return task if law == "task" else replace(task, law=law)


class ArmSession(ABC):
    """What tracking and floating share: the checks before activation, and the envelope after it.

    Attributes:
        envelope: None in our own simulator.
        activations: How many there have been.
        ticks: How many states the law has answered.
    """

    def __init__(self, task: Task, profile: Profile, on_hardware: bool) -> None:
        self.task, self.profile = task, profile.for_arm(task.arm)
        self.supervisor = Supervisor(task.arm, profile)
        self.envelope = Envelope(task.arm, self.supervisor.limits) if on_hardware else None
        self._too_slow = f"states arrive too slowly for the profile's rate of {profile.rate:g} Hz"
        self._probe: Probe | None = None
        self._resolution = 0.0
        self.activations = self.ticks = 0

    @property
    def active(self) -> bool:
        """Whether it is between activation and a stop."""
        return self.supervisor.law is not None

    @property
    def engaged(self) -> bool:
        """Whether the law has the arm, as it does once the driver is known to take torques."""
        return self.active and self._probe is None

    @property
    @abstractmethod
    def state(self) -> str:
        """What it does while it is engaged, in words."""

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
        """Start to command with the next state.

        Args:
            command: (n,) what the driver is holding, if that is known.
            effort: (n,) otherwise, the effort that it reports.
        """
        supervisor = self.supervisor
        self.activations += 1
        if self.envelope:
            supervisor.states.forget_jumps()
            position = supervisor.states.position
            command = self._likely_command(position, effort) if command is None else command
            supervisor.output.resume(command, position)
            supervisor.disturbance = supervisor.arm.gravity(position) - supervisor.output.torque
            self.envelope.admit(position)
            self._probe = Probe(supervisor)
        self._begin()
        supervisor.track(self._probe or self._tick)

    def review(self, now: float) -> None:
        """After a tick's command has gone out: check the arm, and get ready for the next tick."""
        supervisor, states, probe = self.supervisor, self.supervisor.states, self._probe
        try:
            fault = probe.complaint if probe else self._review()
            if self.envelope:
                fault = self.envelope.near_limit(states.position, states.velocity) or fault
                if states.rate(now) < RATE_TO_GO_ON * self.profile.rate:
                    fault = self._too_slow
            if fault:
                supervisor.hold(fault)
            elif probe and probe.answered:
                self._probe, self._resolution = None, probe.resolution
                supervisor.track(self._tick)
        except Exception as error:
            supervisor.law_failed(error)

    @abstractmethod
    def _begin(self) -> None:
        """Get the law ready, at an activation."""

    @abstractmethod
    def _tick(self, stamp: float, position: Array, velocity: Array) -> Array:
        """The law's total torque."""

    @abstractmethod
    def _review(self) -> str:
        """The law's own work after a tick, and its reason to stop, or ""."""

    def _likely_command(self, position: Array, effort: Array | None) -> Array:
        """What the driver holds before our first command, for the rate limit to start from."""
        if self.profile.adds_gravity:
            return np.zeros_like(position)
        gravity = self.supervisor.arm.gravity(position)
        if effort is None or not np.isfinite(effort).all():
            return gravity
        known = {"torque": effort, "torque_without_gravity": effort + gravity}
        return known.get(self.profile.effort, gravity)


class FloatingSession(ArmSession):
    """A real arm that a person guides. Of the task it takes only the arm."""

    def __init__(self, task: Task, profile: Profile) -> None:
        super().__init__(task, profile, on_hardware=True)
        self._law: FloatingLaw | None = None

    @property
    def state(self) -> str:
        return "floating" if self._law and self._law.ready else WEIGHING

    def _begin(self) -> None:
        self._law = None

    def _tick(self, stamp: float, position: Array, velocity: Array) -> Array:
        supervisor = self.supervisor
        if self._law is None:
            self._law = FloatingLaw(supervisor.arm, supervisor.limits, position)
        self.ticks += 1
        return self._law(stamp, position, velocity)

    def _review(self) -> str:
        law = self._law
        assert law is not None
        # Once a hand may be on the arm, a stop can only take the model's gravity as it is.
        self.supervisor.disturbance = 0 * law.load if law.ready else -law.load
        return law.complaint


class Session(ArmSession):
    """A `Controller` that tracks the task's reference, on a real arm or in our simulator.

    Attributes:
        time: The last tick's time on the reference's clock.
        missed_ticks: How many states the law never saw, to judge by the stamps.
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
        super().__init__(task, profile, on_hardware)
        self._excited = excitation.count > 0
        limits = self.supervisor.limits
        bounds = None
        if self.envelope:
            check_tracking(task, limits)
            bounds = replace(self.envelope.bounds, velocity=RETURN_SHARE * limits.velocity)
        self.controller = Controller(
            task,
            profile.rate,
            torque_limit=limits.torque,
            torque_rate_limit=SLEW_SHARE * limits.torque_rate if on_hardware else None,
            max_delay=0 if lockstep else MAX_DELAY,
            excitation=excitation,
            bounds=bounds,
            velocity_lag=task.velocity_lag if on_hardware else 0.0,
        )
        self._speed = np.minimum(APPROACH_SHARE * limits.velocity, APPROACH_SPEED)
        self._first_stamp: float | None = None
        self._start = self.time = self._moved_at = 0.0
        self._moved_to = np.full(task.arm.dof, np.inf)
        self._checker = background_thread()
        self._checked: Reference | None = None
        self._checks: list[Future[None]] = []
        self.missed_ticks = self.saturated_ticks = 0

    @property
    def tracking(self) -> bool:
        """Whether it takes references."""
        return self.active

    @property
    def state(self) -> str:
        if self.controller.falling_back:
            return BY_COMPUTED_TORQUE
        ended = self.controller.reference.end and self.time > (self.controller.path.end or 0.0)
        return "tracking: the reference has ended" if ended else "tracking"

    @property
    def excitation_over(self) -> bool:
        """Whether demonstrations were asked for, and a tick has followed the last of them."""
        controller = self.controller
        return self._excited and controller.finished and not controller.demonstration

    def follow(self, reference: Reference) -> None:
        """Track a checked reference from the next tick on."""
        if self.tracking:
            self.controller.follow(reference, self._speed)

    def _begin(self) -> None:
        self._first_stamp = None
        if not self.envelope:
            return
        controller, position = self.controller, self.supervisor.states.position
        # A reference with a beginning waits for the arm: the clock starts that much below zero.
        reference = self.task.reference
        travel = 1 + 2 * np.max(np.abs(reference.at(0.0)[0] - position) / self._speed)
        self._start = self.time = -HOLD_TIME - float(travel) if reference.end else 0.0
        self._moved_at, self._moved_to, self._checks = self._start, position, []
        controller.reset(self._start, position, 0 * position, self.supervisor.output.torque)
        controller.join(self._start + HOLD_TIME, position, self._speed)

    def _tick(self, stamp: float, position: Array, velocity: Array) -> Array:
        if self._first_stamp is None:
            self._first_stamp, self.time = stamp, self._start
        time = stamp - self._first_stamp + self._start
        self.missed_ticks += max(round((time - self.time) * self.profile.rate) - 1, 0)
        self.time = time
        self.ticks += 1
        return self.controller.tick(time, position, velocity)

    def _review(self) -> str:
        supervisor, controller = self.supervisor, self.controller
        if supervisor.output.limited:
            controller.applied(supervisor.output.torque)
        self.saturated_ticks += supervisor.output.limited or controller.saturated
        position, disturbance = supervisor.states.position, controller.disturbance
        # The estimate winds up on an arm that does not move, and the stop must not hold that.
        if math.dist(position.tolist(), self._moved_to.tolist()) > self._resolution:
            self._moved_at, self._moved_to = self.time, position
            supervisor.disturbance = disturbance
        controller.prepare()
        if controller.divergence or not self.envelope:
            return controller.divergence or ""
        error = position - controller.tracked[0]
        fault = self.envelope.off_course(error, disturbance, controller.disturbance_limit)
        if fault and self.time - self._moved_at > STILL_TIME:
            return f"{fault}. The arm stands still; if nothing is in its way, {INACTIVE}"
        return fault or self._collision()

    def _collision(self) -> str:
        """Check each move that the controller adds, in the background while it gathers speed."""
        path = self.controller.path
        if path is not self._checked and isinstance(path, Detour):
            self._checked = path
            self._checks.append(self._checker.submit(self._check_detour, path, self.time))
        if self._checks and self._checks[0].done() and (error := self._checks.pop(0).exception()):
            return f"the way onto the reference, or a displacement from it, is not clear: {error}"
        return ""

    def _check_detour(self, detour: Detour, now: float) -> None:
        times = np.linspace(now, max(detour.arrival, now + self.supervisor.limits.period), 50)
        scene_of(self.task).check(Waypoints(times - now, *detour.at(times)), leaving=True)
