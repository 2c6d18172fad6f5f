"""The terminal of a hardware run: it shows what changes, and starts and stops the arm."""

import contextlib
import math
import select
import shutil
import signal
import sys
import time

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.node import Node
from std_srvs.srv import Trigger

from adp_controller.parameters import CONSOLE_PARAMETERS
from adp_controller.profile import Profile, load_profile
from adp_controller.safety.handover import AWAITING_SUPPORT
from arm_core import topics
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, run
from arm_learning.msg import Estimate

CONTROLLER, GUARD = "adp_controller", "guard"
DROP = "drop_demonstration"
# After a signal it stays for as long as it hears controller or guard, who may need an answer.
SILENCE = 0.8


class Console(Node, Stoppable):
    """Stands in for `ros2 lifecycle`, `ros2 service` and `ros2 topic echo`, which wheels lack."""

    def __init__(self) -> None:
        super().__init__("console")
        settings = declare(self, CONSOLE_PARAMETERS)
        self._interactive = sys.stdin.isatty()
        if settings.profile:
            print(_briefing(load_profile(settings.profile)), flush=True)
        print(self._instructions(), flush=True)
        self._shown: dict[str, str] = {}
        self._heard, self._leaving, self._active = -math.inf, False, False
        self._change_state = self.create_client(ChangeState, f"{CONTROLLER}/change_state")
        services = {
            "": [f"{CONTROLLER}/stop"],
            "reset": [f"{CONTROLLER}/reset"],
            "release": [f"{CONTROLLER}/stop", f"{CONTROLLER}/release", f"{GUARD}/release"],
            **({"d": [DROP]} if settings.floating else {}),
        }
        self._words = {
            word: [self.create_client(Trigger, name) for name in names]
            for word, names in services.items()
        }
        self.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, 10)
        if settings.agents:
            self.create_subscription(Estimate, topics.estimate(0), self._on_estimate, qos.LATCHED)
        # In a background job, reading the terminal would otherwise suspend controller and guard.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        self.create_timer(0.02, self._poll)

    def on_stop_request(self) -> None:
        self._leaving = True

    def _instructions(self) -> str:
        if self._interactive:
            return "Type `go` to start. Enter stops the arm. Ctrl-C stops it and ends the run."
        node = f"{self.get_namespace().rstrip('/')}/{CONTROLLER}"
        return (
            "The input is not a terminal, so no key stops the arm. Ctrl-C does, and ends the run.\n"
            f"To start: ros2 lifecycle set {node} activate\n"
            f"To stop:  ros2 service call {node}/stop std_srvs/srv/Trigger"
        )

    def _show(self, source: str, text: str) -> None:
        if self._shown.get(source) != text:
            self._shown[source] = text
            print(f"{source}: {text}", flush=True)

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            if status.name not in (CONTROLLER, GUARD):
                continue
            self._heard, message, hint = time.monotonic(), status.message, ""
            if status.name == CONTROLLER:
                self._active = message.startswith(("tracking", "floating", "weighing", "checking"))
                hint = self._hint(message)
                self._show_excitation({pair.key: pair.value for pair in status.values})
            if message == AWAITING_SUPPORT:
                hint = "then type `release`"
            self._show(status.name, message + (f"  [{hint}]" if hint and self._interactive else ""))

    def _hint(self, message: str) -> str:
        if self._active:
            return "Enter stops the arm"
        if message.startswith("fault"):
            return "" if message.endswith("to exit") else "type `reset` to clear it"
        return "type `go` to start" if message.endswith("ready to activate") else ""

    def _show_excitation(self, values: dict[str, str]) -> None:
        if given := int(values.get("demonstrations", 0)):
            over = values["excitation_finished"] == "True"
            self._show("excitation", f"finished, after {given}" if over else f"return {given}")

    def _on_estimate(self, message: Estimate) -> None:
        if message.settled and message.demonstrations:
            weights = zip(message.names, message.weights, strict=True)
            found = message.reason or ", ".join(f"{name} {value:.3g}" for name, value in weights)
            self._show("agents", f"{message.status} from {message.demonstrations}: {found}")

    def _poll(self) -> None:
        if self._leaving and time.monotonic() - self._heard > SILENCE:
            self.exit_status = 0
        if self._interactive and select.select([sys.stdin], [], [], 0)[0]:
            with contextlib.suppress(OSError):  # the terminal is another job's
                self._obey(sys.stdin.buffer.readline().decode(errors="replace").strip().lower())

    def _obey(self, word: str) -> None:
        """A line that is no known word stops the arm."""
        if word != "go":
            for client in self._words.get(word, self._words[""]):
                client.call_async(Trigger.Request())
        elif not self._active:
            transition = Transition(id=Transition.TRANSITION_ACTIVATE)
            self._change_state.call_async(ChangeState.Request(transition=transition))


def _briefing(profile: Profile) -> str:
    """What to know before the arm moves."""
    joints = (joint.removeprefix(profile.prefix or "") for joint in profile.joints)
    lines = [f"Commands go out in this order: {', '.join(joints)}"]
    if not profile.handover:
        lines.append("The profile has no `handover`: at exit the arm is held until you support it.")
    elif not shutil.which(profile.handover[0]):
        lines.append(f"`handover` will fail, as '{profile.handover[0]}' is not installed.")
    return "\n".join(lines)


def main() -> int:
    """Run the console."""
    return run(lambda: [Console()])
