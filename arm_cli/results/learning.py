"""From motions to a result: by one estimator, or by a network of agents."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from arm_cli.results.result import AgentOutcome, Result, Team
from arm_model.motion import Motion
from arm_model.task import Task
from ioc_agents.estimator import Estimate, LocalFit, combine, estimate
from ioc_agents.graph import Graph
from ioc_agents.network import run_network
from ioc_agents.segments import Segment, make_segments


def learn_alone(task: Task, motions: Sequence[Motion]) -> Result:
    """One estimator sees all the motions."""
    segments = make_segments(task, motions)
    return Result(task, estimate(task, segments), segments, motions)


def learn_together(task: Task, motions: Sequence[Motion], graph: Graph, protocol: str) -> Result:
    """Agents share out the motions in turn. The result's estimate is the first agent's."""
    segments = make_segments(task, motions)
    run = run_network(task, segments, graph, protocol)
    agents = [
        AgentOutcome(final, alone, np.column_stack([run.history_rounds, history]))
        for final, alone, history in zip(
            run.estimates, run.alone, run.history.swapaxes(0, 1), strict=True
        )
    ]
    team = Team(agents, graph.edges, run.owners, protocol, "round", run.rounds, run.bytes_sent)
    agreed = replace(run.estimates[0], fitted=tuple(run.fitted))
    shown = agreed if agreed.fitted else _with_fits(task, segments, agreed)
    return Result(task, shown, segments, motions, team)


def _with_fits(task: Task, segments: Sequence[Segment], agreed: Estimate) -> Estimate:
    """The paper's protocols fit no motions, so those for the report are made here."""
    fit = LocalFit(task, segments)
    reports = combine(task, fit.summarise(agreed.weights)).segments
    return replace(agreed, segments=reports, fitted=tuple(fit.motions()))
