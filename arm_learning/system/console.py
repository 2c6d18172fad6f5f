"""The terminal of a hardware run: it shows what changes, and starts and stops the arm."""

import select
import shutil
import sys

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.node import Node
from std_srvs.srv import Trigger

from adp_controller.profile import Profile, load_profile
from arm_core import topics
from arm_core.ros import qos
from arm_core.ros.node import declare, run
from arm_learning.msg import Estimate
from arm_learning.system.parameters import CONSOLE_PARAMETERS

CONTROLLER = "adp_controller"


class Console(Node):
    """Stands in for `ros2 lifecycle`, `ros2 service` and `ros2 topic echo`, which wheels lack."""

    def __init__(self) -> None:
        super().__init__("console")
        settings = declare(self, CONSOLE_PARAMETERS)
        if settings.profile:
            print(_briefing(load_profile(settings.profile)), flush=True)
        self._shown: dict[str, str] = {}
        self._state = ""
        self._change_state = self.create_client(ChangeState, f"{CONTROLLER}/change_state")
        self._stop = self.create_client(Trigger, f"{CONTROLLER}/stop")
        self._reset = self.create_client(Trigger, f"{CONTROLLER}/reset")
        self.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, 10)
        if settings.agents:
            self.create_subscription(Estimate, topics.estimate(0), self._on_estimate, qos.LATCHED)
        self._interactive = sys.stdin.isatty()
        if self._interactive:
            self.create_timer(0.02, self._read_keys)

    def _show(self, source: str, text: str) -> None:
        if self._shown.get(source) != text:
            self._shown[source] = text
            print(f"{source}: {text}", flush=True)

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            hint = ""
            if status.name == CONTROLLER:
                self._state = status.message
                hint = self._hint() if self._interactive else ""
                self._show_excitation({pair.key: pair.value for pair in status.values})
            if status.name in (CONTROLLER, "guard"):
                self._show(status.name, status.message + hint)

    def _show_excitation(self, values: dict[str, str]) -> None:
        if given := int(values["demonstrations"]):
            over = values["excitation_finished"] == "True"
            self._show("excitation", f"finished, after {given}" if over else f"return {given}")

    def _on_estimate(self, message: Estimate) -> None:
        if message.settled and message.demonstrations:
            weights = zip(message.names, message.weights, strict=True)
            found = message.reason or ", ".join(f"{name} {value:.3g}" for name, value in weights)
            self._show("agents", f"{message.status} from {message.demonstrations}: {found}")

    def _hint(self) -> str:
        if self._state.startswith("tracking"):
            return "  [Enter stops the arm]"
        if self._state.startswith("fault"):
            return "" if self._state.endswith("to exit") else "  [type `reset` to clear it]"
        return "" if self._state.startswith("cannot") else "  [type `go` to start]"

    def _read_keys(self) -> None:
        if not select.select([sys.stdin], [], [], 0)[0]:
            return
        word = sys.stdin.readline().strip().lower()
        if word == "go":
            transition = Transition(id=Transition.TRANSITION_ACTIVATE)
            if not self._state.startswith("tracking"):
                self._change_state.call_async(ChangeState.Request(transition=transition))
        else:
            (self._reset if word == "reset" else self._stop).call_async(Trigger.Request())


def _briefing(profile: Profile) -> str:
    """What to know before the arm moves."""
    lines = [f"Commands go out in this order: {', '.join(profile.joints)}"]
    if not profile.handover:
        lines.append("The profile has no `handover`: support or brake the arm before you exit.")
    elif not shutil.which(profile.handover[0]):
        lines.append(f"`handover` will fail, as '{profile.handover[0]}' is not installed.")
    return "\n".join(lines)


def main() -> int:
    """Run the console."""
    return run(lambda: [Console()])
