"""The commands as functions: load a task, learn its weights, plan, track, and save.

Readers and the controller are slow to import, so only the functions that need them do.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from arm_cli.results.files import portable_text, write_result
from arm_cli.results.learning import learn_alone, learn_together
from arm_cli.results.result import NotIdentifiedError, Result
from arm_cli.values import Numbers, parse_duration, parse_start, split_numbers
from arm_io.motion_csv import write_motion
from arm_io.output import write_files
from arm_io.overwriting import refuse_to_overwrite_recording
from arm_io.ranges import Range
from arm_io.task_file import load_task, make_task
from arm_model import inputs
from arm_model.arrays import Array
from arm_model.errors import InputError
from arm_model.motion import Motion
from arm_model.task import Task
from ioc_agents.graph import make_graph
from ioc_agents.parameters import PROTOCOL_NAMES
from ioc_agents.planning import planner
from ioc_agents.planning.planner import Plan

__all__ = [
    "InputError",
    "Motion",
    "NotIdentifiedError",
    "learn",
    "load_task",
    "make_task",
    "plan",
    "save",
    "track",
    "tracking_task",
]

Place = str | Path


@dataclass(frozen=True, eq=False)
class Tracked:
    """A run of the controller on the simulated arm."""

    task: Task
    motion: Motion

    @property
    def errors(self) -> Array:
        """Position minus reference, (N, n)."""
        return self.motion.position - self.task.reference.at(self.motion.time)[0]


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
    from arm_io.recording import read_recordings

    blind = _task(task).with_weights(None)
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


def plan(
    task: Task | Place,
    start: Numbers,
    duration: float | str,
    *,
    goal: Numbers | None = None,
    step: float | str | None = None,
    headroom: float | str = 0.0,
) -> Plan:
    """The motion that minimises the task's cost within the arm's limits.

    Args:
        start: Joint positions, then velocities; positions alone mean at rest.
        goal: A pose that takes the place of the task's reference.
        step: Seconds between rows; by default the task's, or else 0.01.
        headroom: The share of each limit to leave unused, for a real arm's controller.
    """
    task = _task(task)
    if goal is not None:
        with inputs.within("goal"):
            task = task.with_goals(inputs.vector(split_numbers(goal), task.arm.joints))
    if step is not None:
        with inputs.within("step"):
            task = replace(task, step=inputs.bounded(step, 1e-4, 10))
    with inputs.within("headroom"):
        headroom = inputs.bounded(headroom, 0, 0.9)
    state = np.concatenate(parse_start(start, task.arm))
    found = planner.plan(task, state, parse_duration(duration), headroom)
    if found.limits:
        logging.getLogger(__name__).warning("The plan reaches %s.", " and ".join(found.limits))
    return found


def tracking_task(plan: Plan, path: Place) -> Task:
    """The plan's task, with the plan as its reference. Its file will point to the CSV at `path`."""
    from arm_io.recorded_reference import reference_through

    return replace(
        plan.task,
        references=(reference_through(plan.motion),),
        goal_per_motion=False,
        entries={**plan.task.entries, "reference": {"recording": Path(path).resolve()}},
    )


def track(
    what: Task | Place | Plan, start: Numbers | None = None, duration: float | None = None
) -> Tracked:
    """Train the controller and simulate it from time 0, on a task's reference or on a plan.

    Args:
        start: By default on the reference.
        duration: By default until the reference ends, or for one period of it.
    """
    from arm_cli.closed_loop import simulate

    task = tracking_task(what, "plan.csv") if isinstance(what, Plan) else _task(what)
    reference = task.reference
    q, v = reference.at(0.0)[:2] if start is None else parse_start(start, task.arm)
    if duration is None and not (duration := reference.end or reference.period):
        raise InputError("duration: the reference has no end and no period; give the seconds")
    return Tracked(task, simulate(task, q, v, parse_duration(duration)))


def save(what: Result | Plan | Tracked | Task, path: Place) -> None:
    """Write a result to a folder, a plan or a run to a new CSV file, or a task to a YAML file."""
    path = Path(path)
    if isinstance(what, Result):
        write_result(what, path)
    elif isinstance(what, Task):
        refuse_to_overwrite_recording(path)
        write_files({path: portable_text(what, path.parent)})
    else:
        write_motion(path, what.motion, what.task.arm.joints)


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


def _task(task: Task | Place) -> Task:
    return task if isinstance(task, Task) else load_task(task)
