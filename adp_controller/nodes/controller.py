"""The controller's lifecycle node."""

import logging
import math
import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Trigger

from adp_controller.excitation import Excitation
from adp_controller.nodes.driver import DriverCheck, DriverLink, graph_refusal, states_elsewhere
from adp_controller.nodes.guard import GuardLink, serve_handover
from adp_controller.nodes.telemetry import ERROR, OK, REPORT_PERIOD, WARN, Diagnostics, Telemetry
from adp_controller.nodes.trajectory_intake import TrajectoryIntake
from adp_controller.parameters import CONTROLLER_PARAMETERS
from adp_controller.profile import hardware_task, load_profile, simulator_profile
from adp_controller.safety.handover import AWAITING_SUPPORT, REST_TIMEOUT
from adp_controller.safety.watch import BEAT
from adp_controller.session import (
    BY_COMPUTED_TORQUE,
    WEIGHING,
    ArmSession,
    FloatingSession,
    Session,
    choose_law,
)
from arm_core.errors import ArmLearningError, InputError
from arm_core.inputs import within
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, node_task, run
from arm_core.ros.process import go_realtime

# Not the node's logger, whose first call takes longer than the guard waits.
logger = logging.getLogger(__name__)

PRIORITY = 48
SIMULATOR_RATE = 500.0

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class ControllerNode(LifecycleNode, Stoppable):
    """Configures itself at start. It tracks or floats while active, and then holds the arm."""

    def __init__(self) -> None:
        super().__init__("adp_controller")
        self._settings = settings = declare(self, CONTROLLER_PARAMETERS)
        self._on_hardware = settings.simulator == "none"
        self._lockstep = settings.simulator == "lockstep"
        self._session = session = self._make_session()
        self._supervisor = session.supervisor
        guarded = self._on_hardware and settings.guard
        self._guard = GuardLink(self, self._supervisor) if guarded else None
        may_send = self._guard.may_send if self._guard else lambda _: True
        self._link = DriverLink(
            self, self._supervisor, session.profile, may_send, self._after_state
        )
        self._diagnostics = Diagnostics(self)
        self._telemetry = self._trajectories = None
        if isinstance(session, Session):
            self._telemetry = Telemetry(self, session, self._link)
            self._trajectories = TrajectoryIntake(self, session)
        self._handover = serve_handover(self, self._supervisor, session.profile)
        self._driver_check = DriverCheck(self, session.profile)
        self._active = False
        self._auto_activate = settings.activate or not self._on_hardware
        self._deadline = math.inf
        self._publishers_at_start = 0

        self.create_service(Trigger, "~/stop", self._on_stop_service)
        self.create_service(Trigger, "~/reset", self._on_reset_service)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(REPORT_PERIOD, self._on_report, clock=steady)
        self.trigger_configure()
        self._realtime = False
        if self._on_hardware:
            if isinstance(session, Session):
                session.controller.train_in_background()
            self._link.listen()
            self.create_timer(BEAT, self._on_beat, clock=steady)
            self._realtime = go_realtime(PRIORITY)

    def _make_session(self) -> ArmSession:
        settings = self._settings
        for name in ("task", "profile") if self._on_hardware else ("task",):
            if not getattr(settings, name):
                raise InputError(f"parameter '{name}' is not set; give it a file")
        if settings.floating and not self._on_hardware:
            raise InputError("parameter 'floating' needs a driver and its profile, not `simulator`")
        task = node_task(self, settings.task)
        if self._on_hardware:
            profile = load_profile(settings.profile)
        else:
            profile = simulator_profile(task.arm.joints, SIMULATOR_RATE)
        excitation = Excitation(settings.excitation, settings.displacement, settings.seed)
        with within(settings.task):
            if self._on_hardware:
                task = hardware_task(task, profile, self.get_parameter("use_sim_time").value)
            if settings.floating:
                return FloatingSession(task, profile)
            task = choose_law(task, settings.law, self._on_hardware)
            return Session(task, profile, excitation, self._on_hardware, self._lockstep)

    def on_activate(self, _: Any) -> Any:
        if refusal := self._refusal():
            logger.error("cannot activate: %s", refusal)
            return FAILURE
        if self._on_hardware:
            held = self._guard.held_command if self._guard else None
            own = self._link.sent if self._supervisor.commanding else held
            self._session.activate(own, self._link.reader.effort())
        else:
            self._session.activate()
            self._link.listen(qos.LOSSLESS if self._lockstep else qos.STATES)
        if self._guard:
            self._guard.begin()
        self._publishers_at_start = self.count_publishers(self._link.commands.topic_name)
        self._active, self._auto_activate = True, False
        return SUCCESS

    def on_deactivate(self, _: Any) -> Any:
        self._active = False
        if self._session.active:
            self._supervisor.hold()
        return SUCCESS

    def on_shutdown(self, _: Any) -> Any:
        self._active = False
        self.on_stop_request()
        return SUCCESS

    def on_stop_request(self) -> None:
        if self._on_hardware and self._supervisor.commanding:
            self._supervisor.hold("asked to exit")
            self._deadline = time.monotonic() + REST_TIMEOUT
        else:
            self.exit_status = 0

    def on_interrupt(self) -> None:
        self._handover.interrupt(time.monotonic())

    def _refusal(self) -> str:
        if self._supervisor.fault:
            return f"a fault is latched ({self._supervisor.fault}); reset it first"
        profile = self._session.profile
        mismatch = self._driver_check.refusal() if self._on_hardware else ""
        if self._on_hardware and (refusal := self._session.refusal(self._link.now())):
            if self._supervisor.has_states:
                return refusal
            hint = self._link.reader.complaint or states_elsewhere(self, profile.states_topic)
            return f"{refusal}: {hint}" if hint else refusal
        if self._guard and not self._guard.ready:
            return "no guard is ready"
        return graph_refusal(self, profile.commands_topic) or mismatch

    def _after_state(self) -> None:
        session = self._session
        if session.engaged and self._telemetry and self._trajectories:
            self._telemetry.publish_tick()
            self._trajectories.poll()
        if session.active:
            session.review(self._link.now())
        if self._on_hardware:
            return
        if self._supervisor.fault:
            self.fail(ArmLearningError(f"the controller has stopped: {self._supervisor.fault}"))
        if self._lockstep and isinstance(session, Session) and session.excitation_over:
            self._supervisor.release()  # the simulator waits, so every run has the same length

    def _on_beat(self) -> None:
        if self._guard:
            self._guard.beat()
        self._link.wait()
        if self._active and not self._session.active:
            self.trigger_deactivate()
            self._on_report()
        if self._deadline < math.inf and self._may_exit():
            self.exit_status = 0

    def _may_exit(self) -> bool:
        """After a signal, the guard gets the arm at rest. If there is none, we do its part."""
        stop, now = self._supervisor.stop, time.monotonic()
        if not stop or (self._guard and self._guard.present):
            return not stop or stop.at_rest or now > self._deadline
        if done := self._handover.done(now):
            self._link.park()
        return done

    def _on_report(self) -> None:
        session, link = self._session, self._link
        if (
            session.active
            and self._on_hardware
            and self.count_publishers(link.commands.topic_name) > self._publishers_at_start
        ):
            self._supervisor.hold("another node has begun to publish commands")
        waiting = "" if self._supervisor.fault or self._active else self._why_inactive()
        if self._handover.waiting:
            level, message = ERROR, AWAITING_SUPPORT
        elif self._supervisor.fault:
            level, message = ERROR, f"fault: {self._supervisor.fault}"
        elif session.engaged:
            level, message = (
                WARN if session.state in (BY_COMPUTED_TORQUE, WEIGHING) else OK,
                session.state,
            )
        elif session.active:
            level, message = WARN, "checking that the driver takes torques"
        else:
            level, message = WARN, waiting or "stopping"
        values: dict[str, object] = {
            "realtime_priority": self._realtime,
            "state_rate_hz": self._supervisor.states.rate(link.now()),
            "slowest_answer_us": round(1e6 * link.slowest),
            "ticks": session.ticks,
        }
        if self._telemetry and self._trajectories:
            values.update(self._telemetry.values(), trajectory=self._trajectories.verdict)
        link.slowest = 0.0
        self._diagnostics.report(level, message, values)

    def _why_inactive(self) -> str:
        """What it waits for. If that is nothing and it was asked to, it activates."""
        if refusal := self._refusal():
            return f"cannot activate: {refusal}"
        if self._auto_activate:
            telemetry, listeners = self._telemetry, self._settings.listeners
            if not telemetry or telemetry.tracking.get_subscription_count() >= listeners:
                self.trigger_activate()
            return "waiting for the agents and the recorder"
        held = self._supervisor.commanding or (self._guard and self._guard.held_command is not None)
        return "holding the arm; ready to activate" if held else "ready to activate"

    def _on_stop_service(self, _: Any, response: Any) -> Any:
        self._auto_activate = False
        if self._supervisor.commanding:
            self._supervisor.hold("the stop service was called")
        response.success = True
        response.message = "holding the arm" if self._supervisor.commanding else "not commanding"
        return response

    def _on_reset_service(self, _: Any, response: Any) -> Any:
        response.success = self._deadline == math.inf
        response.message = f"cleared: {self._supervisor.fault or 'no fault'}"
        if response.success:
            self._supervisor.fault = ""
        return response


def main() -> int:
    """Run the controller."""
    return run(lambda: [ControllerNode()], shared_memory=False)
