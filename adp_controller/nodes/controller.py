"""The controller's lifecycle node."""

import logging
import math
import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from std_srvs.srv import Trigger

from adp_controller.excitation import Excitation
from adp_controller.nodes import diagnostics
from adp_controller.nodes.activation import DriverCheck, graph_refusal, states_elsewhere
from adp_controller.nodes.driver_link import DriverLink, go_realtime
from adp_controller.nodes.guard_link import GuardLink
from adp_controller.nodes.telemetry import Telemetry
from adp_controller.nodes.trajectory_intake import TrajectoryIntake
from adp_controller.parameters import CONTROLLER_PARAMETERS
from adp_controller.profile import load_profile, simulator_profile
from adp_controller.safety.watch import BEAT
from adp_controller.session import Session, choose_law
from arm_core.errors import ArmLearningError, InputError
from arm_core.inputs import within
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, node_task, run

# Not the node's logger, whose first call takes longer than the guard waits.
logger = logging.getLogger(__name__)

PRIORITY = 48
SIMULATOR_RATE = 500.0
# Seconds from a signal until it exits, at rest or not. The guard then has the arm.
EXIT_TIME = 4.0

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class ControllerNode(LifecycleNode, Stoppable):
    """Configures itself at start. It tracks while active, and holds the arm ever after."""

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
        self._telemetry = Telemetry(self, session, self._link)
        self._trajectories = TrajectoryIntake(self, session)
        self._driver_check = DriverCheck(self, session.profile)
        self._active = False
        self._auto_activate = settings.activate or not self._on_hardware
        self._deadline = math.inf
        self._publishers_at_start = 0

        self.create_service(Trigger, "~/stop", self._on_stop_service)
        self.create_service(Trigger, "~/reset", self._on_reset_service)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(diagnostics.PERIOD, self._on_report, clock=steady)
        self.trigger_configure()
        self._realtime = False
        if self._on_hardware:
            self._link.listen()
            self.create_timer(BEAT, self._on_beat, clock=steady)
            self._realtime = go_realtime(PRIORITY)

    def _make_session(self) -> Session:
        settings = self._settings
        for name in ("task", "profile") if self._on_hardware else ("task",):
            if not getattr(settings, name):
                raise InputError(f"parameter '{name}' is not set; give it a file")
        task = node_task(self, settings.task)
        if self._on_hardware:
            profile = load_profile(settings.profile)
        else:
            profile = simulator_profile(task.arm.joints, SIMULATOR_RATE)
        excitation = Excitation(settings.excitation, settings.displacement, settings.seed)
        with within(settings.task):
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
        if self._session.tracking:
            self._supervisor.hold()
        return SUCCESS

    def on_shutdown(self, _: Any) -> Any:
        self._active = False
        self.on_stop_request()
        return SUCCESS

    def on_stop_request(self) -> None:
        if self._on_hardware and self._supervisor.commanding:
            self._supervisor.hold("asked to exit")
            self._deadline = time.monotonic() + EXIT_TIME
        else:
            self.exit_status = 0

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
        if session.tracking:
            self._telemetry.publish_tick()
            self._trajectories.poll()
            session.review(self._link.now())
        if self._on_hardware:
            return
        if self._supervisor.fault:
            self.fail(ArmLearningError(f"the controller has stopped: {self._supervisor.fault}"))
        if self._lockstep and session.excitation_over:
            self._supervisor.release()  # the simulator waits, so every run has the same length

    def _on_beat(self) -> None:
        if self._guard:
            self._guard.beat()
        self._link.wait()
        if self._active and not self._session.tracking:
            self.trigger_deactivate()
            self._on_report()
        stop = self._supervisor.stop
        if self._deadline < math.inf and (
            not stop or stop.at_rest or time.monotonic() > self._deadline
        ):
            if not self._guard or not self._guard.ready:
                self._link.park()
            self.exit_status = 0

    def _on_report(self) -> None:
        held = self._supervisor.commanding or (self._guard and self._guard.held_command is not None)
        idle = "holding the arm; ready to activate" if held else "ready to activate"
        if self._session.tracking:
            if self._on_hardware and (
                self.count_publishers(self._link.commands.topic_name) > self._publishers_at_start
            ):
                self._supervisor.hold("another node has begun to publish commands")
        elif not self._supervisor.fault and not self._active:
            if refusal := self._refusal():
                idle = f"cannot activate: {refusal}"
            elif self._auto_activate:
                idle = "waiting for the agents and the recorder"
                if self._telemetry.tracking.get_subscription_count() >= self._settings.listeners:
                    self.trigger_activate()
        verdict = self._trajectories.verdict
        self._telemetry.report(idle, trajectory=verdict, realtime_priority=self._realtime)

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
