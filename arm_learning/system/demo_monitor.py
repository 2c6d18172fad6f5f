"""The node that shows the demo's progress, and ends it with a result. It learns nothing itself."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.serialization import deserialize_message

from arm_core import topics
from arm_core.errors import ArmLearningError
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, run
from arm_core.task_file import load_task
from arm_learning.msg import Estimate, Tracking
from arm_learning.result_files import write_result
from arm_learning.results.terminal import terminal_text
from arm_learning.system.live_result import live_result
from arm_learning.system.parameters import MONITOR_PARAMETERS
from ioc_agents.graph import make_graph

# Seconds in which nothing moves on, after which the demo gives up. Training is not counted.
PATIENCE = 120.0
PROGRESS_PERIOD = 2.0


class DemoMonitor(Node, Stoppable):
    """Waits until the excitation is over and all agents have settled on the same data."""

    def __init__(self) -> None:
        super().__init__("demo_monitor")
        self._settings = settings = declare(self, MONITOR_PARAMETERS)
        self._task = load_task(settings.task)
        self._graph = make_graph(settings.graph, settings.agents)
        self._controller: dict[str, str] = {}
        self._ticks: list[bytes] = []
        self._estimates: dict[int, Estimate] = {}
        self._histories: list[list[list[float]]] = [[] for _ in range(settings.agents)]
        self._began = time.monotonic()
        self._progress: tuple[object, float] = (None, self._began)

        self.create_subscription(
            Tracking, topics.TRACKING, self._ticks.append, qos.LOSSLESS, raw=True
        )
        self.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, 10)
        for agent in range(settings.agents):
            callback = partial(self._on_estimate, agent)
            self.create_subscription(Estimate, topics.estimate(agent), callback, qos.LATCHED)
        self.create_timer(PROGRESS_PERIOD, self._show_progress)

    def on_stop_request(self) -> None:
        self.exit_status = 130 if self.exit_status is None else self.exit_status

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            if status.name == "adp_controller":
                self._controller = {pair.key: pair.value for pair in status.values}
                self._controller["message"] = status.message
        if self._done():
            try:
                self._finish()
            except ArmLearningError as error:
                self.fail(error)

    def _on_estimate(self, agent: int, message: Estimate) -> None:
        self._estimates[agent] = message
        weights = message.weights if message.demonstrations else [np.nan] * len(message.names)
        self._histories[agent].append([time.monotonic() - self._began, *weights])

    def _done(self) -> bool:
        if self.exit_status is not None or self._controller.get("excitation_finished") != "True":
            return False
        given, estimates = int(self._controller["demonstrations"]), self._estimates.values()
        return (
            len(estimates) == self._graph.agents
            and all(estimate.settled and estimate.demonstrations == given for estimate in estimates)
            and len({estimate.digest for estimate in estimates}) == 1
        )

    def _show_progress(self) -> None:
        state, now = self._controller, time.monotonic()
        if not state:
            self._progress = (None, now)
            return
        known = [estimate.demonstrations for estimate in self._estimates.values()] or [0]
        mark = (state["demonstrations"], sum(known))
        if mark != self._progress[0]:
            self._progress = (mark, now)
        elif now - self._progress[1] > PATIENCE:
            stuck = f"the agents know of {known} of {state['demonstrations']} demonstrations"
            self.fail(ArmLearningError(f"no progress for {PATIENCE:.0f} s: {stuck}"))
        if state["ticks"] == "0":
            print(f"The controller is {state['message']}", flush=True)
            return
        print(
            f"{state['ticks']:>7} ticks   tracking error {float(state['tracking_error']):.3f}   "
            f"demonstration {state['demonstrations']} of {self._settings.demonstrations}   "
            f"every agent knows of {min(known)}",
            flush=True,
        )

    def _finish(self) -> None:
        result = live_result(
            self._task,
            self._graph,
            [self._estimates[agent] for agent in range(self._graph.agents)],
            [np.array(history) for history in self._histories],
            (deserialize_message(raw, Tracking) for raw in self._ticks),
        )
        out = Path(self._settings.out)
        write_result(result, out)
        print(f"\n{terminal_text(result)}\n\nOpen {out / 'report.html'}", flush=True)
        self.exit_status = result.exit_status


def main() -> int:
    """Run the monitor."""
    return run(lambda: [DemoMonitor()])
