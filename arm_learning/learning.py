"""Learning a cost from recordings: by one estimator, or by a network of agents."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import arm_learning.result_files  # noqa: F401  (lets `save` write a result)
from arm_core import inputs
from arm_core.errors import InputError
from arm_core.files import Place
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.ranges import Range
from arm_core.task_file import as_task
from arm_learning.results.result import AgentOutcome, Result, Team
from ioc_agents.estimator import Estimate, LocalFit, combine, estimate
from ioc_agents.graph import Graph, make_graph
from ioc_agents.network import run_network
from ioc_agents.parameters import PROTOCOL_NAMES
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
) -> Result:
    """Estimate the weights of the task's features. Any weights that it has are discarded.

    Args:
        recordings: Bags and CSV files, or motions that are already in memory.
        agents: How many agents share out the motions; by default one estimator sees them all.
        graph: `ring` by default, `path`, `star`, `complete`, or a file of edges.
        protocol: `gossip` by default, `standby`, `projection` or `least_squares`.
        topic: The bag's topic, where several would do.
        ranges: The (start, end) seconds to use of each file; by default every motion that is found.
        use_effort: False leaves out the files' effort, such as a motor current.
    """
    from arm_core.recordings.recording import read_recordings

    blind = as_task(task).with_weights(None)
    given = [recordings] if isinstance(recordings, Place) else list(recordings)
    if agents is None and (graph or protocol):
        raise InputError("a graph or a protocol needs agents; say how many with --agents")
    network = None if agents is None else make_graph(graph or "ring", agents)
    protocol = inputs.choice(protocol or PROTOCOL_NAMES[0], "protocol", PROTOCOL_NAMES)
    motions = [_checked(item, blind) for item in given if isinstance(item, Motion)]
    notes: list[str] = []
    if paths := [Path(item) for item in given if isinstance(item, Place)]:
        read = read_recordings(paths, blind, topic, ranges, use_effort)
        motions, notes = motions + read.motions, read.notes
    if not given:
        raise InputError("there is nothing to learn from; give at least one recording")
    result = (
        learn_together(blind, motions, network, protocol)
        if network
        else learn_alone(blind, motions)
    )
    sources = [Path(item).absolute() for item in (task, graph, *paths) if isinstance(item, Place)]
    return replace(result, notes=notes, sources=sources)


def _checked(motion: Motion, task: Task) -> Motion:
    """A motion from memory has passed through no reader."""
    shape = len(motion.time), task.arm.dof
    channels = (c for c in (motion.position, motion.velocity, motion.effort) if c is not None)
    with inputs.within(motion.label or "motion"):
        if shape[0] < 2 or any(channel.shape != shape for channel in channels):
            raise InputError(f"give two or more rows, and channels of the shape {shape}")
        even = np.all(np.abs(np.diff(motion.time) - motion.step) < 1e-3 * motion.step)
        if not (even and np.isfinite(motion.position).all()):
            raise InputError("give evenly rising times and finite positions, or a CSV file")
    return motion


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
