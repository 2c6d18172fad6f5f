"""The report's text and tables, which need no JavaScript."""

from xml.etree.ElementTree import Element

import numpy as np

from arm_core.arrays import Array
from arm_learning.report.markup import Content, section, table, tag
from arm_learning.results import words
from arm_learning.results.result import Result
from ioc_agents.estimator.result import IDENTIFIED

MOST_ROWS = 500


def subject(result: Result) -> str:
    """Which arm this is about."""
    arm = result.task.arm
    return f"{arm.model.name}, {words.counted(arm.dof, 'joint')}"


def verdict(result: Result) -> Element:
    """The verdict in plain words, beside a few figures."""
    estimate, team, truth = result.estimate, result.team, result.truth
    seconds = round(sum(segment.length * segment.step for segment in result.segments), 1)
    figures = {
        "widest 95% interval": words.widest(estimate),
        f"of motion, in {words.counted(len(result.segments), 'segment')}": f"{seconds:,g} s",
    }
    if truth is not None:
        error = words.overall_error(estimate.weights, truth)
        figures["off the true weights"] = words.percent(error)
    elif misfits := [report.misfit for report in estimate.segments if report.effectiveness]:
        figures["typical misfit"] = words.percent(float(np.median(misfits)))
    if team:
        figures[words.agreement(team)] = words.counted(len(team.agents), "agent")
    text = tag(
        "div",
        tag("div", f"Inverse optimal control: {subject(result)}", css="subject"),
        tag("h1", words.HEADLINES[result.status]),
        *(tag("p", sentence) for sentence in words.explanation(result)),
    )
    tiles = (tag("div", tag("dt", label), tag("dd", value)) for label, value in figures.items())
    return tag("header", text, tag("dl", *tiles), css=result.status)


def weights(result: Result) -> Element:
    """Each weight with its interval, in figures and as a bar."""
    estimate, truth = result.estimate, result.truth
    header, rows = words.weight_table(result)
    known = np.full(len(rows), np.nan) if truth is None else truth
    offsets = words.relative(
        np.column_stack([estimate.intervals, known]), estimate.weights[:, None]
    )
    shown = offsets[words.reaches(estimate) > 0]
    span = np.clip(1.1 * np.abs(shown[np.isfinite(shown)]).max(initial=0), 1e-6, 1)
    ends = tag("span", *(tag("span", sign + words.percent(span)) for sign in "−+"), css="ends")
    bars = [_whisker(*places) for places in 50 + 50 * np.clip(offsets / span, -1, 1)]
    lead = (
        "The cost is the sum of weight × feature². Only ratios count, so the first weight is 1. "
        "Each bar is the interval around the learned weight"
        + ("." if truth is None else ", and each diamond the true weight.")
    )
    content = [
        table(
            [*header, ends],
            ([_breakable(row[0]), *row[1:], bar] for row, bar in zip(rows, bars, strict=True)),
        )
    ]
    if estimate.goals is not None:
        content.append(_goals(result.task.arm.joints, estimate.goals))
    doubt = "" if result.status == IDENTIFIED else "doubtful"
    return section("weights", "Weights", lead, *content, css=doubt)


def agents(result: Result) -> Element | None:
    """Places for the graph and the convergence, and what each agent could tell alone."""
    if not (team := result.team):
        return None
    header, rows = words.agent_table(result)
    statuses = [agent.alone.status for agent in team.agents]
    keys = (tag("span", tag("i", css=s), words.ALONE[s]) for s in dict.fromkeys(statuses))
    distance = f"Each agent's distance from the final weights, by {team.clock}"
    pictures = (
        tag("figure", tag("figcaption", *keys, css="legend"), _picture("graph", "The graph")),
        tag("figure", tag("figcaption", distance), _picture("convergence", distance)),
    )
    lead = f"Each agent holds its own segments, and speaks the {team.protocol} protocol with its "
    lead += "neighbours only."
    if team.rounds is not None and team.bytes_sent is not None:
        lead += f" That took {words.counted(team.rounds, 'round')} and {team.bytes_sent:,} bytes."
    lead += " The table shows what each could tell alone."
    cells: list[list[Content]] = [
        [*row[:2], tag("span", row[2], css=f"tag {status}"), *row[3:]]
        for row, status in zip(rows, statuses, strict=True)
    ]
    return section(
        "agents", "Agents", lead, tag("div", *pictures, css="pair"), table(header, cells)
    )


def segments(result: Result) -> Element | None:
    """Each segment's extent, owner, effectiveness and misfit. Discounted ones come first."""
    if not (records := sorted(result.segment_records, key=lambda r: not r.get("discounted"))):
        return None
    needed = max(len(result.estimate.names) - 1, 1)
    rows = []
    for record in records[:MOST_ROWS]:
        row: dict[str, Content] = {"segment": _breakable(record["label"])}
        if "owner" in record:
            row["owner"] = f"agent {record['owner']}"
        row["length"] = f"{record['steps'] * record['step']:.4g} s"
        if "effectiveness" in record:
            rank = min(record["effectiveness"], needed)
            meter = tag("span", css="meter", style=f"--share: {rank / needed:.0%}")
            row["effectiveness"] = tag("span", meter, f"{rank} of {needed}")
            row["misfit"] = words.percent(record["misfit"])
            if record["discounted"]:
                row["misfit"] = tag("span", row["misfit"], ", discounted", css="tag poor_fit")
        rows.append(row)
    lead = (
        f"Effectiveness counts the independent equations that a segment puts on the {needed} free "
        "weights. Misfit is its distance from its fitted optimum, beyond noise, as a share of its "
        "movement."
    )
    if len(records) > MOST_ROWS:
        lead += f" Here are {MOST_ROWS} of the {len(records):,}; result.json has all."
    return section(
        "segments", "Segments", lead, table(list(rows[0]), (list(r.values()) for r in rows))
    )


def notes(result: Result) -> Element | None:
    """What the readers repaired or left out."""
    if not result.notes:
        return None
    items = tag("ul", *(tag("li", note) for note in result.notes[:MOST_ROWS]))
    return section("notes", "Notes", "What was noticed, repaired or left out on the way.", items)


def _whisker(low: float, high: float, true: float) -> Element:
    bar = tag("i", style=f"left: {low:.1f}%; width: {high - low:.1f}%")
    diamond = [] if np.isnan(true) else [tag("b", style=f"left: {true:.1f}%")]
    return tag("span", bar, *diamond, css="whisker")


def _goals(joints: tuple[str, ...], goals: Array) -> Element:
    rows = (
        [f"motion {number}" if goals.ndim == 2 else "all motions", *(f"{q:.5g}" for q in goal)]
        for number, goal in enumerate(np.atleast_2d(goals)[:MOST_ROWS], start=1)
    )
    return table(["learned goal", *joints], rows)


def _picture(name: str, label: str) -> Element:
    return tag("svg", id=name, css="chart", role="img", **{"aria-label": label})


def _breakable(name: str) -> Element:
    """A name that may wrap after each slash."""
    *folders, last = name.split("/")
    return tag("span", *(part for folder in folders for part in (f"{folder}/", tag("wbr"))), last)
