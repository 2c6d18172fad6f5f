"""How demonstrations reach the agents of one process: from a recording, or from live ticks."""

import glob
import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from arm_core.recordings.tracking import Collector
from arm_core.tracking_message import tick_and_demonstration
from ioc_agents.agent import Agent
from ioc_agents.segments import Segment, Thinning, make_segments

MOST_RECORDED = 10**6
GLIMPSE_STEP = 0.04  # seconds


def share_recording(task: Task, pattern: str, agents: Sequence[Agent]) -> None:
    """Deal out the motions in a recording, or in those that match a pattern, in turn.

    The readers log what they repair.
    """
    from arm_core.recordings.recording import read_motions, read_stretches

    path = Path(pattern).expanduser()
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path)))) or [path]
    if task.from_people:
        from ioc_agents.people import find_demonstrations, prepare

        found = find_demonstrations(read_stretches(paths, task, use_effort=False).motions)
        # Those of an agent with a lower number count as shown earlier.
        for order, motion in enumerate(found, start=agents[0].number * MOST_RECORDED):
            holder = agents[order % MOST_RECORDED % len(agents)].protocol
            holder.add(data_key([motion.position]), prepare(motion, order), live=False)
        return
    segments = make_segments(task, read_motions(paths, task))
    motions = itertools.groupby(segments, lambda segment: segment.motion)
    for agent, (_, pieces) in zip(itertools.cycle(agents), motions):
        _hand_over(agent, list(pieces), 0)


def seen_segments(task: Task, motions: Sequence[Motion], glimpse: int) -> list[Segment]:
    """What agents see of the controller's returns: the first `glimpse` coarse steps, or all."""
    if not (glimpse and motions):
        return make_segments(task, motions)
    thinning = Thinning(max(round(GLIMPSE_STEP / motions[0].step), 1))
    enough = [motion for motion in motions if len(motion.time) > glimpse * thinning.factor]
    return [segment.piece(0, glimpse) for segment in make_segments(task, enough, thinning)]


class LiveIntake:
    """Gives demonstration k to agent (k − 1) mod `count`, if that is among `agents`.

    Args:
        deserialise: Turns bytes into a `Tracking` message. Others' ticks never get that far.
        glimpse: As for `seen_segments`.

    Attributes:
        missed_ticks: How many ticks never came, or were not for this task's joints.
    """

    complaint = ""

    def __init__(
        self,
        task: Task,
        agents: Mapping[int, Agent],
        count: int,
        deserialise: Callable[[bytes], Any],
        glimpse: int = 0,
    ) -> None:
        self._glimpse = glimpse
        self._task, self._agents, self._count, self._deserialise = task, agents, count, deserialise
        self._collector = Collector(task.arm.joints)
        self._demonstration = 0
        self._owner: Agent | None = None
        self._next_tick: int | None = None
        self._gaps = 0

    @property
    def missed_ticks(self) -> int:
        return self._gaps + self._collector.rejected

    def take_notes(self) -> list[str]:
        """What was repaired since the last call."""
        return self._collector.take_notes()

    def poll(self) -> None:
        """The controller says where its demonstrations end, so there is nothing to look for."""

    def take(self, tick: bytes, arrival: float = 0.0) -> Agent | None:
        """Take one serialised tick. Return the agent whose demonstration it completes, if any."""
        number, demonstration = tick_and_demonstration(tick)
        if self._next_tick is not None:
            self._gaps += max(number - self._next_tick, 0)  # a restarted controller counts from 0
        self._next_tick = number + 1
        completed = None
        if demonstration != self._demonstration:
            completed = self._complete(self._collector.flush())
            self._demonstration = demonstration
            owner = (demonstration - 1) % self._count
            self._owner = self._agents.get(owner) if demonstration else None
        if self._owner and (motions := self._collector.add(self._deserialise(tick))):
            completed = self._complete(motions)
        return completed

    def _complete(self, motions: list[Motion]) -> Agent | None:
        if self._owner:
            segments = seen_segments(self._task, motions, self._glimpse)
            _hand_over(self._owner, segments, self._demonstration)
        return self._owner


def data_key(data: Iterable[Array], salt: int = 0) -> int:
    """A key from the data, so that nothing counts twice, whoever reads it and however often."""
    digest = hashlib.blake2b(str(salt).encode(), digest_size=8)
    for values in data:
        digest.update(values.tobytes())
    return int.from_bytes(digest.digest(), "big")


def _hand_over(agent: Agent, segments: list[Segment], demonstration: int) -> None:
    key = data_key((segment.measured for segment in segments), demonstration)
    agent.protocol.add(key, segments, live=demonstration > 0)
