"""The report on an explicit cost: its weights, each motion's fit, and the agents."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_learning.report import words
from arm_learning.report.animation import animation
from arm_learning.report.page import (
    Figure,
    Link,
    Section,
    Table,
    chart,
    joint_lines,
    keep_peaks,
    line,
    page_html,
    resample,
    rounded,
    spread,
    unit,
)
from arm_learning.results.result import Result, Team

FIT_VALUES = 90_000  # over all fits
FEWEST_ROWS, MOST_ROWS = 30, 120  # in one fit
HISTORY_VALUES = 10_000  # over all agents
RESIDUAL = "residual"


def report_html(result: Result) -> str:
    """The whole page."""
    with np.errstate(all="ignore"):  # a fit that diverged is drawn as a gap
        order = words.worst_first(result)
        drawn = _drawn(result, order)
        worst = list(dict.fromkeys(result.segments[index].motion for index in order))
        clips = animation(
            result.task.arm, _with_references(result), worst[: len(result.motions) - 1]
        )
        sections = [
            _odd_one_out(result),
            _weights(result),
            _fits(result, drawn),
            *([_agents(result, result.team)] if result.team else []),
            _segments(result, order, drawn),
            Section("notes", "Notes", "What was repaired or left out.", notes=result.notes),
        ]
    return page_html(words.verdict(result, Path()), sections, clips if clips["clips"] else None)


def _with_references(result: Result) -> list[Motion]:
    """The motions, each with the reference that it tracked or the goal that was learned for it."""
    task, goals = result.task, result.estimate.goals
    known = (task if goals is None else task.with_goals(goals)).references
    return [
        replace(
            motion,
            reference=motion.reference or next(iter(known[index * task.goal_per_motion :]), None),
        )
        for index, motion in enumerate(result.motions)
    ]


def _odd_one_out(result: Result) -> Section:
    found = [
        _residual(result, outlier.segment, MOST_ROWS) for outlier in words.outliers(result)[:2]
    ]
    lead = "The recorded position minus that of the nearest motion which is exactly optimal."
    return Section("outliers", "What fits worst", lead, found)


def _weights(result: Result) -> Section:
    estimate, truth = result.estimate, result.truth
    known = np.full(len(estimate.names), np.nan) if truth is None else truth
    offsets = words.relative(
        np.column_stack([estimate.intervals, known]), estimate.weights[:, None]
    )
    shown = offsets[words.reaches(estimate) > 0]
    span = float(np.clip(1.1 * np.abs(shown[np.isfinite(shown)]).max(initial=0), 1e-6, 1))
    bars = {
        "kind": "intervals",
        "title": "95% intervals around the learned weights"
        + ", and ◆ the true ones" * (truth is not None),
        "names": estimate.names,
        "rows": rounded(100 * offsets),
        "span": 100 * span,
    }
    tables = [Table(*words.weight_table(result))]
    if (goals := estimate.goals) is not None:
        rows = [
            [f"motion {number}" if goals.ndim == 2 else "all motions", *(f"{q:.5g}" for q in goal)]
            for number, goal in enumerate(np.atleast_2d(goals), start=1)
        ]
        tables.append(Table(["learned goal", *result.task.arm.joints], rows))
    lead = "The cost is the sum of weight × feature². Only ratios count, so the first weight is 1."
    if estimate.model_shares:
        lead += " “From the model” is the share of an interval's square that a perfect URDF and "
        lead += "perfect sensors would take away."
    return Section("weights", "Weights", lead, [bars], tables, layout="single")


def _drawn(result: Result, order: list[int]) -> list[int]:
    """The segments whose fits there is room for: the worst, and an even choice of the others."""
    room = FIT_VALUES // (FEWEST_ROWS * 7 * result.task.arm.dof)
    if not result.estimate.fitted:
        return []
    worst, rest = order[: room // 2], order[room // 2 :]
    return worst + [rest[index] for index in spread(len(rest), room - len(worst))]


def _residual(result: Result, index: int, rows: int) -> Figure:
    arm, segment = result.task.arm, result.segments[index]
    series = joint_lines(
        arm.joints, segment.time[[0, -1]], keep_peaks(words.residual(result, index), rows), digits=3
    )
    return chart(segment.label, unit(arm.prismatic, "rad", "m"), series)


def _fits(result: Result, drawn: list[int]) -> Section:
    arm, figures = result.task.arm, []
    rows = min(FIT_VALUES // (max(len(drawn), 1) * 7 * arm.dof), MOST_ROWS)
    peaks = [np.abs(np.nan_to_num(words.residual(result, index))).max() for index in drawn]
    # One scale for all, so that a bad fit looks unlike the others.
    largest = float(np.clip(max(peaks, default=0), words.SMALLEST_RESIDUAL, 1e6))
    for index in drawn:
        segment, fit = result.segments[index], result.estimate.fitted[index]
        q, v, u = np.hsplit(segment.measured, 3)
        # Positions and velocities are shown against the reference, which would hide the rest.
        q_d, v_d, _ = segment.reference.at(segment.time) if segment.reference else (0.0, 0.0, 0.0)
        suffix = " error" * bool(segment.reference)
        views = {RESIDUAL: {**_residual(result, index, rows), "range": [-largest, largest]}}
        for name, units, recorded, fitted, offset in (
            (f"position{suffix}", ("rad", "m"), q, fit.position, q_d),
            (f"velocity{suffix}", ("rad/s", "m/s"), v, fit.velocity, v_d),
            ("torque", ("N·m", "N"), u, fit.effort, 0.0),
        ):
            if fitted is not None and np.isfinite(recorded).any():
                series = _pair(
                    result, segment.time[[0, -1]], recorded - offset, fitted - offset, rows
                )
                views[name] = chart(segment.label, unit(arm.prismatic, *units), series)
        figures.append({"id": f"fit-{index}", "views": views})
    lead = (
        "The worst come first. A residual is the recorded position minus that of the nearest "
        "motion which is exactly optimal for the learned weights; all have one scale. In the other "
        "views, broad lines are the recording and thin ones that motion."
    )
    if len(drawn) < len(result.segments):
        lead += f" There is room for {len(drawn)} of the {len(result.segments):,}."
    names = list(dict.fromkeys(name for figure in figures for name in figure["views"]))
    return Section(
        "fits", "Each motion beside its fit", lead, figures, layout="gallery", views=names
    )


def _pair(result: Result, ends: Array, recorded: Array, fitted: Array, rows: int) -> list[Figure]:
    joints = result.task.arm.joints
    wide = joint_lines(
        [f"{joint}, recorded" for joint in joints], ends, resample(recorded, rows), "wide"
    )
    return wide + joint_lines(joints, ends, resample(fitted, rows))


def _agents(result: Result, team: Team) -> Section:
    final, series = result.estimate.weights, []
    for number, agent in enumerate(team.agents):
        history = agent.history[spread(len(agent.history), HISTORY_VALUES // len(team.agents))]
        history = history.reshape(-1, 1 + len(final))
        gap = np.linalg.norm(history[:, 1:] - final, axis=1) / np.linalg.norm(final)
        gap = np.array([float(f"{100 * x:.2g}") for x in np.maximum(gap, words.AGREED)])
        series.append(
            {**line(f"agent {number}", history[:, 0], gap, number, digits=16), "dash": number}
        )
    title = f"Each agent's distance from the final weights, down to {100 * words.AGREED:g}%"
    across = "round" if team.clock == "round" else "time (s)"
    graph = {
        "kind": "graph",
        "id": "graph",
        "title": "Who talks to whom",
        "nodes": [[agent.alone.status, words.ALONE[agent.alone.status]] for agent in team.agents],
        "edges": np.array(team.edges, dtype=int).tolist(),
    }
    lead = f"Each agent holds its own segments, and speaks the {team.protocol} protocol with its "
    lead += "neighbours only."
    if team.rounds is not None and team.bytes_sent is not None:
        lead += f" That took {words.counted(team.rounds, 'round')} and {team.bytes_sent:,} bytes."
    lead += " The table shows what each could tell alone."
    figures = [graph, chart(title, "%", series, id="convergence", across=across, log=True)]
    return Section("agents", "Agents", lead, figures, [Table(*words.agent_table(result))])


def _segments(result: Result, order: list[int], drawn: list[int]) -> Section:
    records, needed = result.segment_records, max(len(result.estimate.names) - 1, 1)
    rows: list[dict[str, str | Link]] = []
    for index in order:
        record = records[index]
        label = record["label"]
        row = {"segment": Link(label, f"fit-{index}") if index in drawn else label}
        if "owner" in record:
            row["owner"] = f"agent {record['owner']}"
        row["length"] = f"{record['steps'] * record['step']:.4g} s"
        if "effectiveness" in record:
            row["equations"] = f"{min(record['effectiveness'], needed)} of {needed}"
            row["misfit"] = words.percent(record["misfit"]) + ", left out" * record["discounted"]
        rows.append(row)
    lead = (
        f"A segment puts independent equations on the {needed} free weights; an arm at rest puts "
        "none. Misfit is its distance from its fit, beyond noise, as a share of its movement."
    )
    tables = [Table(list(rows[0]), [list(row.values()) for row in rows])] if rows else []
    return Section("segments", "Segments", lead, tables=tables)
