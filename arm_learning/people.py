"""What was learned from people: for Python, the terminal, result.json and the report."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arm_core import inputs
from arm_core.arrays import Array
from arm_core.errors import InputError
from arm_core.files import Place
from arm_core.model.kinematics import link_positions
from arm_core.model.motion import Motion
from arm_core.model.primitive import Prediction
from arm_core.model.task import Task
from arm_learning import saving
from arm_learning.report import words
from arm_learning.report.page import Verdict
from arm_learning.report.people import report_html
from arm_learning.values import Numbers, parse_duration, split_numbers
from ioc_agents.graph import Graph
from ioc_agents.people import LEARNED, WEIGHT_NAMES, Fit, Score, fit, prepare
from ioc_agents.people.alignment import FINE
from ioc_agents.people.finding import WINDING

PREDICTED_ROWS = 201
MOST_DRAWN = 40
MOST_LISTED = 12
CAVEAT = "The weights predict motions like those shown. They are not the person's true cost."


@dataclass(frozen=True, eq=False)
class Learned:
    """A motion and its cost, learned from people.

    Attributes:
        demonstrations: All that were found, in the order shown; none if other agents hold them.
        agents: Each agent's own answer, if agents learned it.
        network: The protocol, edges, owners, rounds and bytes of those agents.
        notes: What was repaired or left out of the recordings.
        sources: The files that it came from.
    """

    task: Task
    fit: Fit
    demonstrations: Sequence[Motion] = ()
    notes: Sequence[str] = ()
    sources: Sequence[Path] = ()
    agents: Sequence[Fit] = ()
    network: dict[str, Any] | None = None
    status = LEARNED
    exit_status = 0

    @property
    def learned_task(self) -> Task:
        """The task with what was learned, for `plan`."""
        return self.task.with_entries(primitive=self.fit.primitive.describe())

    @property
    def score(self) -> Score | None:
        """The errors on demonstrations left out of the fit; None from a single one."""
        return self.fit.score

    def predict(
        self,
        start: Numbers | None = None,
        goal: Numbers | None = None,
        duration: float | None = None,
    ) -> Prediction:
        """The likeliest demonstration and its 95% band, with no limits and free speeds at its ends.

        Args:
            start: (n,) joint positions in rad or m; by default the mean of those shown.
            goal: (n,), likewise.
            duration: Seconds; by default the usual one of those shown.
        """
        primitive = self.fit.primitive
        first = primitive.mean[0] if start is None else self._pose("start", start)
        last = primitive.usual_goal(first) if goal is None else self._pose("goal", goal)
        seconds = primitive.duration if duration is None else parse_duration(duration)
        predicted = primitive.predict(first, last, np.linspace(0, seconds, PREDICTED_ROWS))
        for warning in predicted.warnings:
            logging.getLogger(__name__).warning("%s", warning)
        return predicted

    def summary(self) -> dict[str, Any]:
        """The content of result.json."""
        found, primitive, score = self.fit, self.fit.primitive, self.score
        joints = self.task.arm.joints
        content = {
            "status": self.status,
            "joints": joints,
            "duration": primitive.duration,
            "start": primitive.mean[0],
            "goal": primitive.mean[-1],
            "held_out": score
            and {
                "error_rad": score.error,
                "mean_error_rad": score.mean_error,
                "tool_error_mm": 1e3 * score.tool_error,
                "mean_tool_error_mm": 1e3 * score.tool_mean_error,
                "band_coverage": score.coverage,
            },
            "weights": _weights(found),
            "scales": dict(zip(joints, primitive.scales.tolist(), strict=True)),
            "caveat": CAVEAT,
            "spline_error_rad": primitive.roughness,
            "group": found.group,
            "groups": [[self._label(i) for i in members] for members in found.groups],
            "demonstrations": self._records(),
        }
        if self.network:
            content["agents"] = [{"status": a.status, "weights": _weights(a)} for a in self.agents]
            content["network"] = {**self.network, "disagreement": self._disagreement()}
        return {**content, "notes": list(self.notes)}

    def verdict(self, folder: Path) -> Verdict:
        """The result in words, and the command that plans with it once it is saved in `folder`."""
        sentence, *remarks = self._sentences()
        about = words.subject("Learned from demonstrations", self.task.arm)
        typed = words.plan_command(folder, self.fit.primitive.mean[0])
        return Verdict(self.status, about, sentence, "To plan it, type", typed, remarks)

    def text(self, folder: Path = Path()) -> str:
        """For the terminal."""
        score = self._score_table()
        table = f"{words.columns(score[0], score[1:])}\n\n" if score else ""
        return table + words.verdict_text(self.verdict(folder), folder)

    def page_data(self) -> dict[str, Any]:
        """All that the report shows, as plain numbers and text. Curves are at even phases."""
        arm, used = self.task.arm, set(self.fit.used)
        predicted, records = self.predict(), self._records()
        count = len(self.demonstrations)
        drawn = np.union1d(np.linspace(0, count - 1, min(count, MOST_DRAWN)), self.fit.fumbled[:9])
        # From its own ends, each demonstration has a prediction and a band of its own.
        curves = []
        for index in drawn.astype(int).tolist() if count else []:
            curve = prepare(self.demonstrations[index], 0).curve()[::4]
            curve -= self.fit.primitive.turns(curve[0])
            curves.append({**records[index], **self._drawing(curve)})
            if index in used:
                own = self.fit.primitive.predict(curve[0], curve[-1], FINE[::4])
                curves[-1]["predicted"] = self._drawing(own.position, own.lower, own.upper)
        edges = [None if q is None else q[::2] for q in (predicted.lower, predicted.upper)]
        return {
            "joints": list(arm.joints),
            "units": ["m" if slides else "rad" for slides in arm.prismatic],
            "duration": self.fit.primitive.duration,
            "score": self._score_table(),
            "learned": self._drawing(predicted.position[::2], *edges),
            "drawn": curves,
            "demonstrations": records,
            "notes": list(self.notes),
        }

    def _drawing(
        self, position: Array, lower: Array | None = None, upper: Array | None = None
    ) -> dict[str, Any]:
        """`position`, `lower` and `upper` as (N, n) lists, and `tool` as (N, 3)."""
        tool = link_positions(self.task.arm, None, position)
        curves = {"position": position, "lower": lower, "upper": upper, "tool": tool}
        return {name: None if q is None else q.round(4).tolist() for name, q in curves.items()}

    def _pose(self, name: str, pose: Numbers) -> Array:
        with inputs.within(name):
            return inputs.vector(split_numbers(pose), self.task.arm.joints)

    def _label(self, index: int) -> str:
        label = self.demonstrations[index].label if self.demonstrations else ""
        return label or f"demonstration {index + 1}"

    def _records(self) -> list[dict[str, Any]]:
        found, records = self.fit, {}
        for number, members in enumerate(found.groups, 1):
            other = "another group" if len(members) > 1 else "fumbled, or a route shown only once"
            for index in members:
                reason = "fumbled" if index in found.fumbled else None
                reason = reason if number == found.group else other
                record = {"label": self._label(index), "group": number, "used": not reason}
                if self.demonstrations:
                    record["time"] = self.demonstrations[index].time[[0, -1]].tolist()
                records[index] = {**record, "left_out": reason}
        return [records[index] for index in sorted(records)]

    def _score_table(self) -> list[tuple[str, str, str]]:
        if not (score := self.score):
            return []
        unit = "rad or m" if self.task.arm.prismatic.any() else "rad"
        errors = {
            "Learned motion": (score.error, score.tool_error),
            "Replaying the mean": (score.mean_error, score.tool_mean_error),
        }
        return [
            ("Held-out error (RMS)", "joints", "tool"),
            *((name, f"{q:.4f} {unit}", f"{1e3 * x:.1f} mm") for name, (q, x) in errors.items()),
        ]

    def _sentences(self) -> list[str]:
        found, score = self.fit, self.score
        count, total = found.primitive.count, len(found.orders)
        among = f"{count} of {total} moves" if count < total else f"{count} demonstration"
        plural = "s" * (1 < count == total)
        said = [f"Learned a motion of {found.primitive.duration:.2f} s from {among}{plural}."]
        if not score:
            said.append("One demonstration gives no band and no score; show it a few more times.")
        elif score.coverage is not None:
            said.append(f"The 95% band covered {score.coverage:.0%} of the held-out motions.")
        path = self.fit.primitive.basis(FINE) @ self.fit.primitive.mean
        width = np.linalg.norm(np.ptp(path, axis=0))
        if np.linalg.norm(np.diff(path, axis=0), axis=1).sum() > WINDING * width:
            said.append(
                "The motion goes to and fro. If it is several demonstrations, rest for a second "
                "at each start and goal, or give each one's seconds with --range."
            )
        if score and score.error > score.mean_error:
            said.append(
                "At equal times it predicts no better than the mean, as happens where "
                "demonstrations share their ends and differ mostly in timing."
            )
        if found.fumbled:
            said.append(f"Left out as fumbled: {self._list(found.fumbled)}.")
        for number, members in enumerate(found.groups[:MOST_LISTED], 1):
            if number == found.group:
                kind = "learned"
            elif len(members) > 1:
                kind = "another route or the way back"
            else:
                kind = "left out as fumbled or shown only once"
            said += [f"Group {number}, {kind}: {self._list(members)}."] * (len(found.groups) > 1)
        if len(found.groups) > 1:
            said.append(f"To learn another of the {len(found.groups)} groups, give --group N.")
        if self.network:
            apart = self._disagreement()
            answers = f"differ by {apart:.0e}" if apart else "are the same"
            said.append(f"{len(self.agents)} agents learned it together. Their answers {answers}.")
        return [*said, CAVEAT]

    def _list(self, indices: Sequence[int]) -> str:
        more = f"; and {len(indices) - MOST_LISTED} more" * (len(indices) > MOST_LISTED)
        return "; ".join(map(self._label, indices[:MOST_LISTED])) + more

    def _disagreement(self) -> float:
        weights = np.array([agent.primitive.weights for agent in self.agents or [self.fit]])
        return float(np.ptp(weights, axis=0).max() / weights.max())


def _weights(found: Fit) -> dict[str, float]:
    return dict(zip(WEIGHT_NAMES, found.primitive.weights.tolist(), strict=True))


def learn_from(
    task: Task,
    motions: Sequence[Motion],
    group: int | None = None,
    graph: Graph | None = None,
    protocol: str = "gossip",
) -> Learned:
    """Learn from demonstrations that are already cut; by agents, if there is a graph of them."""
    if not motions:
        raise InputError(
            "there is no demonstration, because the arm rests throughout; record while it is "
            "moved, and check that the task's `joints` are those that move"
        )
    shown = [prepare(motion, order) for order, motion in enumerate(motions)]
    if graph is None:
        return Learned(task, fit(task.arm, shown, group), motions)
    from ioc_agents.network import run_network

    run: Any = run_network(task, shown, graph, protocol, group)
    network = {
        "protocol": protocol,
        "edges": graph.edges,
        "owners": run.owners,
        "rounds": run.rounds,
        "bytes": run.bytes_sent,
    }
    return Learned(task, run.estimates[0], motions, agents=run.estimates, network=network)


@saving.save.register
def _save(result: Learned, folder: Place) -> Path:
    return saving.write_folder(
        Path(folder),
        result.summary(),
        result.learned_task,
        f"Learned by arm-learning from people's demonstrations. {CAVEAT}",
        report_html(result.verdict(Path()), result.page_data()),
        good=True,
        inputs=result.sources,
    )
