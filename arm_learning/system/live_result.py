"""From what the demo's nodes published to a result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.tracking import FIELDS, Collector, Ticks
from arm_learning.results.result import AgentOutcome, Result, Team
from ioc_agents.estimator import Estimate, estimate
from ioc_agents.graph import Graph
from ioc_agents.segments import make_segments

TICKS_PER_FRAME = 5


def estimate_of(message: Any, prefix: str = "") -> Estimate:
    """Read an `Estimate` message. The prefix `alone_` gives what the agent could tell alone."""
    weights, lower, upper, status, reason = (
        getattr(message, prefix + name)
        for name in ("weights", "lower", "upper", "status", "reason")
    )
    intervals = np.column_stack([lower, upper])
    return Estimate(list(message.names), np.array(weights), intervals, status, reason)


def live_result(
    task: Task,
    graph: Graph,
    finals: Sequence[Any],
    histories: Sequence[Array],
    ticks: Iterable[Any],
) -> Result:
    """The weights and the verdict are the live agents'; only the pictures are worked out here.

    Args:
        task: With the true weights.
        finals: Each agent's last `Estimate` message.
        histories: For each agent, rows of [seconds, *weights].
        ticks: Every `Tracking` message.
    """
    learner = task.with_weights(None)
    run, demonstrations, numbers = _motions(learner, ticks)
    segments = make_segments(learner, demonstrations)
    central, live = estimate(learner, segments), estimate_of(finals[0])
    team = Team(
        [
            AgentOutcome(estimate_of(final), estimate_of(final, "alone_"), history)
            for final, history in zip(finals, histories, strict=True)
        ],
        graph.edges,
        [(numbers[segment.motion] - 1) % graph.agents for segment in segments],
        clock="second",
        bytes_sent=sum(final.bytes_sent for final in finals),
    )
    shown = replace(live, noise=central.noise, segments=central.segments, fitted=central.fitted)
    return Result(learner, shown, segments, [run], team, task.cost.weights)


def _motions(task: Task, ticks: Iterable[Any]) -> tuple[Motion, list[Motion], list[int]]:
    """The whole run, thinned; and the demonstrations, with their numbers."""
    collector = Collector(task.arm.joints)
    frames, demonstrations, numbers, number = [], [], [], 0
    for index, tick in enumerate(ticks):
        finished = collector.add(tick)
        demonstrations += finished
        numbers += [number] * len(finished)
        number = tick.demonstration
        if index % TICKS_PER_FRAME == 0:
            frames.append(tick)
    values = {name: [getattr(frame, name) for frame in frames] for name in FIELDS}
    run = Ticks.of(values, frames[0].name, task.arm.joints)
    whole = Motion(run.time, run.position, run.velocity, run.torque, run.reference(), "the run")
    return whole, demonstrations, numbers
