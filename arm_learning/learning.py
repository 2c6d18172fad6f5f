"""Learning a cost from recordings: by one estimator, or by a network of agents."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import arm_learning.result_files  # noqa: F401  (lets `save` write a result)
from arm_core import inputs
from arm_core.errors import InputError
from arm_core.files import Place
from arm_core.model.motion import Motion, checked_motion
from arm_core.model.task import Task
from arm_core.recordings.recording import Range, Recordings, read_recordings, read_stretches
from arm_learning.people import learn_from
from arm_learning.recorded_tasks import task_for_recordings
from arm_learning.results.result import AgentOutcome, Result, Team
from ioc_agents.estimator import Estimate, LocalFit, combine, estimate
from ioc_agents.graph import Graph, make_graph
from ioc_agents.network import run_network
from ioc_agents.parameters import PROTOCOL_NAMES
from ioc_agents.people import find_demonstrations, without_rests
from ioc_agents.segments import Segment, make_segments


def learn(
    task: Task | Place,
    recordings: Place | Iterable[Place] | Iterable[Motion],
    *,
    agents: int | None = None,
    graph: Place | None = None,
    protocol: str | None = None,
    topic: str | None = None,
    ranges: Sequence[Range] | None = None,
    use_effort: bool = True,
    group: int | None = None,
) -> Any:
    """Learn a cost from recordings. Any weights that the task has are discarded.

    Args:
        recordings: Bags and CSV files, or motions that are already in memory.
        agents: How many agents share out the motions; by default one estimator sees them all.
        graph: `ring` by default, `path`, `star`, `complete`, or a file of edges.
        protocol: `gossip` by default, `standby`, `projection` or `least_squares`.
        topic: The bag's topic, where several would do.
        ranges: The (start, end) seconds to use of each file; by default every motion that is found.
        use_effort: False leaves out the files' effort, such as a motor current.
        group: Which of people's routes to learn, from 1; by default the first that was shown more
            than once.

    Returns:
        A `Learned` motion, if the task has no `cost` and no `reference`. Else a `Result` with the
        weights of the task's features.
    """
    given = [recordings] if isinstance(recordings, Place | Motion) else list(recordings)
    if not given:
        raise InputError("there is nothing to learn from; give at least one recording")
    paths = [Path(item) for item in given if isinstance(item, Place)]
    blind = task_for_recordings(task, paths).with_weights(None)
    if group is not None and not blind.from_people:
        raise InputError("group: it chooses among people's routes, but this task has a `cost`")
    if agents is None and (graph or protocol):
        raise InputError("a graph or a protocol needs agents; say how many with --agents")
    network = None if agents is None else make_graph(graph or "ring", agents)
    protocol = inputs.choice(protocol or PROTOCOL_NAMES[0], "protocol", PROTOCOL_NAMES)
    motions = [checked_motion(item, blind.arm.dof) for item in given if isinstance(item, Motion)]
    sources = [Path(item).absolute() for item in (task, graph, *paths) if isinstance(item, Place)]
    reader = read_stretches if blind.from_people else read_recordings
    effort = use_effort and not blind.from_people
    read = reader(paths, blind, topic, ranges, effort) if paths else Recordings([], [])
    if blind.from_people:
        stretches = [replace(m, label=m.label or f"motion {i}") for i, m in enumerate(motions, 1)]
        shown = find_demonstrations(stretches + ([] if ranges else read.motions))
        shown += without_rests(read.motions) if ranges else []
        learned = learn_from(blind, shown, group, network, protocol)
        moved = {name for m in shown for name in (m.label, m.label.rpartition(", ")[0])}
        resting = [m.label for m in stretches + read.motions if m.label not in moved]
        notes = [f"{label}: left out, because the arm rests throughout" for label in resting]
        return replace(learned, notes=[*read.notes, *notes], sources=sources)
    motions += read.motions
    result = (
        learn_together(blind, motions, network, protocol)
        if network
        else learn_alone(blind, motions)
    )
    return replace(result, notes=read.notes, sources=sources)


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
