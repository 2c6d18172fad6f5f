"""The node that shows the demo's progress, and ends it with a result. It learns nothing itself."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.serialization import deserialize_message

import arm_learning.result_files  # noqa: F401  (lets `save` write a result)
from arm_core import topics
from arm_core.arrays import Array
from arm_core.errors import ArmLearningError
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.tracking import FIELDS, Collector, Ticks
from arm_core.ros import qos
from arm_core.ros.node import Stoppable, declare, run
from arm_core.task_file import load_task
from arm_learning import msg
from arm_learning.report.words import terminal_text
from arm_learning.results.result import AgentOutcome, Result, Team
from arm_learning.saving import save
from arm_learning.system.parameters import MONITOR_PARAMETERS
from ioc_agents.estimator import Estimate, estimate
from ioc_agents.estimator.result import IDENTIFIED
from ioc_agents.graph import Graph, make_graph
from ioc_agents.intake import seen_segments

# Seconds in which nothing moves on, after which the demo gives up.
PATIENCE = 120.0
PROGRESS_PERIOD = 2.0
TICKS_PER_FRAME = 5


class DemoMonitor(Node, Stoppable):
    """Waits until the excitation is over and all agents have settled on the same data."""

    def __init__(self) -> None:
        super().__init__("demo_monitor")
        self._settings = settings = declare(self, MONITOR_PARAMETERS)
        self._task = load_task(settings.task)
        self._graph = make_graph(settings.graph, settings.agents)
        self._controller: dict[str, str] = {}
        self._ticks: list[bytes] = []
        self._estimates: dict[int, msg.Estimate] = {}
        self._histories: list[list[list[float]]] = [[] for _ in range(settings.agents)]
        self._began = time.monotonic()
        self._progress: tuple[object, float] = (None, self._began)

        self.create_subscription(
            msg.Tracking, topics.TRACKING, self._ticks.append, qos.LOSSLESS, raw=True
        )
        self.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, 10)
        for agent in range(settings.agents):
            callback = partial(self._on_estimate, agent)
            self.create_subscription(msg.Estimate, topics.estimate(agent), callback, qos.LATCHED)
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

    def _on_estimate(self, agent: int, message: msg.Estimate) -> None:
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
        alone = sum(each.alone_status == IDENTIFIED for each in self._estimates.values())
        together = sum(each.status == IDENTIFIED for each in self._estimates.values())
        print(
            f"{state['ticks']:>7} ticks   tracking error {float(state['tracking_error']):.3f}   "
            f"demonstration {state['demonstrations']} of {self._settings.demonstrations}   "
            f"every agent knows of {min(known)}   "
            f"can tell the cost: {alone} alone, {together} together",
            flush=True,
        )

    def _finish(self) -> None:
        result = _live_result(
            self._task,
            self._graph,
            [self._estimates[agent] for agent in range(self._graph.agents)],
            [np.array(history) for history in self._histories],
            (deserialize_message(raw, msg.Tracking) for raw in self._ticks),
            self._settings.glimpse,
        )
        out = save(result, self._settings.out) or Path(self._settings.out)
        print(f"\n{terminal_text(result, out)}", flush=True)
        self.exit_status = result.exit_status


def _read_estimate(message: Any, prefix: str = "") -> Estimate:
    """Read an `Estimate` message. The prefix `alone_` gives what the agent could tell alone."""
    weights, lower, upper, status, reason = (
        getattr(message, prefix + name)
        for name in ("weights", "lower", "upper", "status", "reason")
    )
    intervals = np.column_stack([lower, upper])
    return Estimate(list(message.names), np.array(weights), intervals, status, reason)


def _live_result(
    task: Task,
    graph: Graph,
    finals: Sequence[Any],
    histories: Sequence[Array],
    ticks: Iterable[Any],
    glimpse: int,
) -> Result:
    """The weights and the verdict are the live agents'; only the pictures are worked out here.

    Args:
        task: With the true weights.
        finals: Each agent's last `Estimate` message.
        histories: For each agent, rows of [seconds, *weights].
        ticks: Every `Tracking` message.
    """
    learner = task.with_weights(None)
    collector = Collector(task.arm.joints)
    run, demonstrations, numbers = _motions(collector, ticks)
    segments = seen_segments(learner, demonstrations, glimpse)
    central, live = estimate(learner, segments), _read_estimate(finals[0])
    team = Team(
        [
            AgentOutcome(_read_estimate(final), _read_estimate(final, "alone_"), history)
            for final, history in zip(finals, histories, strict=True)
        ],
        graph.edges,
        [(numbers[segment.motion] - 1) % graph.agents for segment in segments],
        clock="second",
        bytes_sent=sum(final.bytes_sent for final in finals),
    )
    shown = replace(live, noise=central.noise, segments=central.segments, fitted=central.fitted)
    return Result(learner, shown, segments, [run], team, task.cost.weights, collector.take_notes())


def _motions(collector: Collector, ticks: Iterable[Any]) -> tuple[Motion, list[Motion], list[int]]:
    """The whole run, thinned; and the demonstrations, with their numbers."""
    frames, demonstrations, numbers, number = [], [], [], 0
    for index, tick in enumerate(ticks):
        finished = collector.add(tick)
        demonstrations += finished
        numbers += [number] * len(finished)
        number = tick.demonstration
        if index % TICKS_PER_FRAME == 0:
            frames.append(tick)
    values = {name: [getattr(frame, name) for frame in frames] for name in FIELDS}
    run = Ticks.of(values, frames[0].name, collector.joints)
    whole = Motion(run.time, run.position, run.velocity, run.torque, run.reference(), "the run")
    return whole, demonstrations, numbers


def main() -> int:
    """Run the monitor."""
    return run(lambda: [DemoMonitor()])
