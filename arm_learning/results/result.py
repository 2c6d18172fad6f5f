"""What `learn` and the demo found, as plain data for the result files and the terminal."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.errors import ArmLearningError
from arm_core.model.motion import Motion
from arm_core.model.task import Task
from ioc_agents.estimator.result import IDENTIFIED, Estimate
from ioc_agents.segments import Segment


class NotIdentifiedError(ArmLearningError):
    """The data does not determine a cost, so there is no task to drive an arm with."""

    exit_status = 3


@dataclass(frozen=True, eq=False)
class AgentOutcome:
    """One agent's part.

    Attributes:
        final: Its estimate at the end.
        alone: What its own segments tell.
        history: A row [clock, *weights] for each estimate on the way; NaN while it had none.
    """

    final: Estimate
    alone: Estimate
    history: Array


@dataclass(frozen=True, eq=False)
class Team:
    """Agents that learned together.

    Attributes:
        owners: The agent that holds each segment.
        clock: What the histories count: `round` or `second`.
    """

    agents: Sequence[AgentOutcome]
    edges: Sequence[tuple[int, int]]
    owners: Sequence[int]
    protocol: str = "gossip"
    clock: str = "round"
    rounds: int | None = None
    bytes_sent: int | None = None

    @property
    def disagreement(self) -> float:
        """The widest gap between two agents on any weight, over the largest weight."""
        weights = np.array([agent.final.weights for agent in self.agents])
        return float(np.ptp(weights, axis=0).max() / np.abs(weights).max())


@dataclass(frozen=True, eq=False)
class Result:
    """An estimate, and everything that a report shows beside it.

    Attributes:
        task: What was asked. Its weights play no part.
        estimate: With `segments` and `fitted`, where known, in the order of `segments` below.
        motions: What to animate: the recorded motions, or the whole run.
        true_weights: The demonstrator's, on any scale, where it is known.
        notes: What the readers had to say about the recordings.
        sources: The files that it came from, which saving it must not replace.
    """

    task: Task
    estimate: Estimate
    segments: Sequence[Segment] = ()
    motions: Sequence[Motion] = ()
    team: Team | None = None
    true_weights: Array | None = None
    notes: Sequence[str] = ()
    sources: Sequence[Path] = ()

    @property
    def status(self) -> str:
        """`identified`, `unidentifiable` or `poor_fit`."""
        return self.estimate.status

    @property
    def exit_status(self) -> int:
        """What a command that found this returns."""
        return 0 if self.status == IDENTIFIED else NotIdentifiedError.exit_status

    @property
    def weights(self) -> dict[str, float]:
        """Each weight by name. Believe them only if the status is `identified`."""
        return dict(zip(self.estimate.names, self.estimate.weights.tolist(), strict=True))

    @property
    def intervals(self) -> dict[str, list[float]]:
        """Each weight's 95% interval. The upper end is infinite where the data sets none."""
        return dict(zip(self.estimate.names, self.estimate.intervals.tolist(), strict=True))

    @property
    def truth(self) -> Array | None:
        """The true weights on the estimate's scale, on which the first is 1."""
        known = self.true_weights
        return None if known is None else known / (known[0] or 1.0)

    @property
    def segment_records(self) -> list[dict[str, Any]]:
        """What is known of each segment: its extent, the estimator's report on it, its owner."""
        reports = [asdict(report) for report in self.estimate.segments]
        owners = [{"owner": owner} for owner in self.team.owners] if self.team else []
        records = [{"label": s.label, "steps": s.length, "step": s.step} for s in self.segments]
        for extras in filter(None, (reports, owners)):
            records = [extra | record for record, extra in zip(records, extras, strict=True)]
        return records

    @property
    def learned_task(self) -> Task:
        """The task with the learned weights and goals, and the data's step."""
        if self.status != IDENTIFIED:
            raise NotIdentifiedError(f"{self.status}: {self.estimate.reason}")
        task = self.task.with_weights(self.estimate.weights)
        if self.estimate.goals is not None:
            task = task.with_goals(self.estimate.goals)
        # Weights learned in discrete time belong to the data's step, whatever the task asked for.
        if self.segments and (task.step is None or task.integrator != "rk4"):
            step = np.quantile([segment.step for segment in self.segments], 0.5, method="lower")
            task = replace(task, step=float(f"{np.clip(step, 1e-4, 10):.10g}"))
        return task
