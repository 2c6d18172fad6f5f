"""A result in plain words and short figures, for the report and the terminal alike."""

import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arm_core.arrays import Array, Mask
from arm_core.model.arm import Arm
from arm_learning.report.page import Link, Verdict
from arm_learning.results.result import Result, Team
from ioc_agents.estimator.result import IDENTIFIED, POOR_FIT, UNIDENTIFIABLE, Estimate

ALONE = {
    IDENTIFIED: "can tell alone",
    UNIDENTIFIABLE: "cannot tell alone",
    POOR_FIT: "poor fit alone",
}
WIDE = 0.25  # an interval's reach, as a share of its weight
AGREED = 1e-6  # a smaller share between two sets of weights is rounding
SMALLEST_RESIDUAL = 1e-6  # in rad or m; likewise
# A motion stands out if its residual is this many times the usual one, and large enough to see.
STANDS_OUT, VISIBLE = 5.0, 1e-3
MOST_LISTED = 20


class Outlier(NamedTuple):
    """A segment that fits far worse than the others: where, when, and by how many rad or m."""

    segment: int
    joint: int
    time: float
    size: float


def verdict(result: Result, folder: Path) -> Verdict:
    """One sentence, what else to know, and the next command for a result saved in `folder`."""
    estimate, team, truth, arm = result.estimate, result.team, result.truth, result.task.arm
    remarks: list[str | Link] = []
    for segment, joint, time, size in outliers(result)[:3]:
        left_out = " and was left out" * estimate.segments[segment].discounted
        text = (
            f"{result.segments[segment].label} fits far worse than the others{left_out}: "
            f"{arm.joints[joint]} is {size:.2g} {'m' if arm.prismatic[joint] else 'rad'} "
            f"off its fit at {time:.2f} s."
        )
        remarks.append(Link(text, f"fit-{segment}"))
    if result.status == IDENTIFIED:
        sentence, more = _identified(estimate, len(remarks))
        first = result.motions[0] if result.motions else None
        start = np.zeros(arm.dof) if first is None else first.position[0]
        options = ["--duration", f"{3 if first is None else min(np.ptp(first.time), 10):.3g}"]
        if first is not None and len(result.learned_task.references) != 1:
            options.append(f"--goal={_numbers(first.position[-1])}")
        step = "To plan a motion with it, type", plan_command(folder, start, *options)
    else:
        sentence, *more = re.split(r"(?<=\.) (?=[A-Z])", estimate.reason, maxsplit=1)
        more.append("These weights are not to be used, and task.yaml has none.")
        step = _remedy(result)
    seconds = round(sum(segment.length * segment.step for segment in result.segments), 1)
    tiles = {f"of motion, in {counted(len(result.segments), 'segment')}": f"{seconds:,g} s"}
    if truth is not None:
        tiles["off the true weights"] = percent(overall_error(estimate.weights, truth))
    if team:
        tiles[agreement(team)] = counted(len(team.agents), "agent")
    about = subject("Learned weights", arm)
    return Verdict(result.status, about, sentence, *step, [*remarks, *more], tiles)


def subject(what: str, arm: Arm) -> str:
    """A report's title."""
    return f"{what}: {arm.model.name}, {counted(arm.dof, 'joint')}"


def command(*words: object) -> str:
    """A command that a shell reads back word for word. Paths below this folder are relative."""
    short = (
        os.path.relpath(w) if isinstance(w, Path) and w.is_relative_to(Path.cwd()) else str(w)
        for w in words
    )
    return shlex.join(["arm-learning", *short])


def plan_command(folder: Path, start: Array, *options: str) -> str:
    """Plans from `start`, (n,), with the task that is saved in `folder`."""
    task = folder / "task.yaml"
    return command("plan", task, f"--start={_numbers(start)}", *options, "--out", "plan.csv")


def verdict_text(said: Verdict, folder: Path) -> str:
    """The end of a command's text."""
    sentences = [said.sentence, *(r.text if isinstance(r, Link) else r for r in said.remarks)]
    wrap = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    parts = ["\n".join(wrap(re.sub(r"`([^`]*)`", r"'\1'", text)) for text in sentences)]
    parts.append(f"The report is {folder / 'report.html'}")
    return "\n\n".join(parts + [f"{said.purpose}\n  {said.command}"] * bool(said.command))


def _numbers(values: Array) -> str:
    return ",".join(f"{value:g}" for value in np.trunc(1000 * values) / 1000 + 0.0)


def _identified(estimate: Estimate, named: int) -> tuple[str, list[str]]:
    names, more = np.array(estimate.names), []
    if len(rough := names[reaches(estimate) > WIDE]):
        sentence = f"The cost is identified, but only roughly for {', '.join(rough)}."
    else:
        sentence = f"The cost is identified, with each weight known to {widest(estimate)}."
    if len(small := names[_negligible(estimate)]):
        more.append(f"Too small to tell from zero: {', '.join(small)}.")
    if (left_out := sum(report.discounted for report in estimate.segments)) > named:
        more.append(
            f"Left out for fitting far worse than the rest: {counted(left_out, 'segment')}."
        )
    if estimate.advice and reaches(estimate).max() > 0.01:
        more.append(estimate.advice)
    return sentence, more


def _remedy(result: Result) -> tuple[str, str]:
    """What to try after a failure, where the result came from files."""
    tasks = [path for path in result.sources if path.suffix.lower() in (".yaml", ".yml")][:1]
    data = [path for path in result.sources if path not in tasks and path.suffix != ".txt"]
    if not (tasks and data):
        return "", ""
    if result.team and result.team.protocol not in ("gossip", "standby"):
        agents = len(result.team.agents)
        return "To use gossip, type", command("learn", *tasks, *data, "--agents", agents)
    if result.status == UNIDENTIFIABLE:
        return "With one more recording, type", command("learn", *tasks, *data, "more.csv")
    if all(motion.effort is not None for motion in result.motions):
        return "To check the URDF against the torques, type", command("identify", *tasks, *data)
    robot = result.task.entries["robot"]
    typed = command("inspect", data[0], "--write-task", "people.yaml", "--robot", robot)
    return "If a person moved the arm, write a task for that with", typed


def residual(result: Result, index: int) -> Array:
    """(rows, n): a segment's recorded position minus its fit's."""
    recorded = result.segments[index].measured[:, : result.task.arm.dof]
    return recorded - result.estimate.fitted[index].position


def _peaks(result: Result) -> Array:
    """(segments, n): each joint's largest residual."""
    peaks = [np.abs(residual(result, i)).max(axis=0) for i in range(len(result.estimate.fitted))]
    return np.nan_to_num(np.reshape(peaks, (-1, result.task.arm.dof)), nan=0.0)


def worst_first(result: Result) -> list[int]:
    """The segments' indices, by their largest residual."""
    if not result.estimate.fitted:
        return list(range(len(result.segments)))
    return list(np.argsort(-_peaks(result).max(axis=1), kind="stable").tolist())


def outliers(result: Result) -> list[Outlier]:
    """The segments whose residual stands out from the others', the worst first."""
    if len(peaks := _peaks(result)) < 3:
        return []
    found, bound = [], max(STANDS_OUT * float(np.median(peaks.max(axis=1))), VISIBLE)
    for index in worst_first(result):
        if (size := peaks[index].max()) > bound:
            joint = int(peaks[index].argmax())
            row = np.abs(residual(result, index)[:, joint]).argmax()
            found.append(Outlier(index, joint, float(result.segments[index].time[row]), size))
    return found


def reaches(estimate: Estimate) -> Array:
    """How far each weight's interval reaches from it, as a share; zero for a negligible weight."""
    reach = np.abs(relative(estimate.intervals, estimate.weights[:, None])).max(axis=1)
    return np.where(_negligible(estimate), 0.0, reach)


def _negligible(estimate: Estimate) -> Mask:
    """In a cost that is identified, a weight that may be zero makes little difference."""
    return np.logical_and(estimate.status == IDENTIFIED, estimate.intervals[:, 0] <= 0)


def relative(values: Array, to: Array) -> Array:
    """values / to − 1, which is zero where the two are equal and may be infinite."""
    with np.errstate(all="ignore"):
        return np.where(values == to, 0.0, values / to - 1)


def overall_error(weights: Array, truth: Array) -> float:
    """min over c of ‖c·weights − truth‖ / ‖truth‖."""
    scaled = weights * (weights @ truth) / (weights @ weights)
    return float(np.linalg.norm(scaled - truth) / np.linalg.norm(truth))


def weight_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The header and the rows: each weight with its interval, and the truth where it is known."""
    estimate, truth = result.estimate, result.truth
    header = ["weight", "learned", "95% interval"]
    rows = [
        [name, f"{weight:.5g}", _interval(low, high)]
        for name, weight, (low, high) in zip(
            estimate.names, estimate.weights, estimate.intervals, strict=True
        )
    ]
    rows[0][2] = "fixed"
    if "model" in estimate.model_shares:
        header.append("from the model")
        for number, (row, share) in enumerate(
            zip(rows, estimate.model_shares["model"], strict=True)
        ):
            row.append(f"{share:.0%}" if number and np.isfinite(share) else "-")
    if truth is not None:
        header += ["true", "error"]
        for row, true, error in zip(rows, truth, relative(estimate.weights, truth), strict=True):
            row += [f"{true:.5g}", f"{error:+.2%}" if np.isfinite(error) else "-"]
    return header, rows


def _interval(low: float, high: float) -> str:
    if not np.isfinite(high):
        return f"{low:.3g} or more" if low > 0 else "any value"
    ends = f"{low:.5g}", f"{high:.5g}"
    return " to ".join(ends) if ends[0] != ends[1] else "all digits hold"


def agent_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The header and the rows: what each agent holds, and what it could tell from that alone."""
    team, truth = result.team, result.truth
    target = result.estimate.weights if truth is None else truth
    against = "the team's" if truth is None else "the truth"
    header = ["agent", "segments", "verdict", "widest interval", f"off {against} by"]
    rows = []
    for number, agent in enumerate(team.agents if team else ()):
        alone, held = agent.alone, list(team.owners if team else ()).count(number)
        error = (
            percent(overall_error(alone.weights, target)) if alone.status != UNIDENTIFIABLE else "-"
        )
        rows.append([str(number), str(held), ALONE[alone.status], widest(alone), error])
    return header, rows


def percent(share: float) -> str:
    """A share to two digits, with a bound for what is past caring."""
    if share < 1e-6:
        return "<0.0001%"
    return f"{100 * share:.2g}%" if share < 0.995 else f"{min(share, 99.99):.0%}"


def widest(estimate: Estimate) -> str:
    """The reach of the widest interval."""
    reach = reaches(estimate).max()
    return f"±{percent(max(reach, 1e-6))}" if reach < 10 else "no bound"


def agreement(team: Team) -> str:
    """How closely the agents agree."""
    return f"differ by {percent(team.disagreement)}" if team.disagreement > AGREED else "agree"


def counted(count: int, noun: str) -> str:
    """`1 segment`, `2 segments`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def terminal_text(result: Result, folder: Path = Path()) -> str:
    """The table of weights, what each agent could tell alone, and the verdict."""
    estimate, team, truth = result.estimate, result.team, result.truth
    parts = [columns(*weight_table(result))]
    if truth is not None:
        error = overall_error(estimate.weights, truth)
        parts.append(f"Overall error against the true weights: {percent(error)}")
    if estimate.goals is not None:
        parts.append(f"Learned goal: {estimate.goals.round(5).tolist()}")
    if team:
        header, rows = agent_table(result)
        table = columns(header, rows[:MOST_LISTED])
        more = "\n(the others are in report.html)" if len(rows) > MOST_LISTED else ""
        parts.append(f"What each agent could tell alone:\n{table}{more}")
        parts.append(f"Together, the agents {agreement(team)}.")
    return "\n\n".join([*parts, verdict_text(verdict(result, folder), folder)])


def columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table as text."""
    first, *others = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, others)])
        for name, *cells in (header, *rows)
    )
