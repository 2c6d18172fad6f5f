"""The report on a motion learned from people: the demonstrations, the motion and its band."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from arm_learning.report.page import Figure, Link, Section, Table, Verdict, chart, line, page_html

LEARNED, LEFT_OUT, SHOWN = 0, 6, 7  # colours


def report_html(verdict: Verdict, data: Mapping[str, Any]) -> str:
    """The whole page, from `Learned.page_data`."""
    learned = {name: np.array(rows) for name, rows in data["learned"].items() if rows}
    # Other groups, such as the moves back, would only hide the motion.
    shown = [d for d in data["drawn"] if d["left_out"] != "another group"]
    ends = (0, data["duration"])

    def lines(x: Any, y: Any) -> list[Figure]:
        """Of each demonstration and then of the learned motion, given how to take x and y."""
        styles = [(SHOWN, "thin") if d["used"] else (LEFT_OUT, "dashed") for d in shown]
        series = [
            {**line(d["label"], x(d), y(d), *style), "group": "used" if d["used"] else "left out"}
            for d, style in zip(shown, styles, strict=True)
        ]
        return [*series, line("learned", x(learned), y(learned), LEARNED, "bold")]

    a, b = sorted(np.argsort(np.ptp(learned["tool"], axis=0))[1:])
    tool = lines(*(lambda d, k=k: 1e3 * np.array(d["tool"])[:, k] for k in (a, b)))
    title = f"The tool's path: {'xyz'[b]} over {'xyz'[a]}"
    figures = [chart(title, "mm", tool, across=f"{'xyz'[a]} (mm)", square=True, id="tool")]
    for j, (joint, unit) in enumerate(zip(data["joints"], data["units"], strict=True)):
        series = lines(lambda _: ends, lambda d, j=j: np.array(d["position"])[:, j])
        if "lower" in learned:
            time = np.linspace(*ends, len(learned["lower"]))
            outline = np.append(learned["lower"][:, j], learned["upper"][::-1, j])
            series.insert(
                0, line("95% band", np.append(time, time[::-1]), outline, LEARNED, "area")
            )
        figures.append(chart(joint, unit, series))
    lead = (
        "The demonstrations are without their pauses, and stretched to one duration. The learned "
        "motion runs from the mean start to the mean goal, and the band is for those two."
    )
    if len(shown) < len(data["demonstrations"]):
        lead += f" Drawn are {len(shown)} of the {len(data['demonstrations'])} moves in the table."
    labels = {d["label"] for d in shown}
    moves = [
        (
            Link(d["label"], "tool") if d["label"] in labels else d["label"],
            str(d["group"]),
            d["left_out"] or "used",
        )
        for d in data["demonstrations"]
    ]
    score = [Table(data["score"][0], data["score"][1:])] if data["score"] else []
    sections = [
        Section(
            "motion", "The demonstrations and the learned motion", lead, figures, layout="gallery"
        ),
        Section("score", "How well it predicts a demonstration that it has not seen", tables=score),
        Section("moves", "What was found", tables=[Table(("move", "group", "outcome"), moves)]),
        Section("notes", "Notes", "What was repaired or left out.", notes=data["notes"]),
    ]
    return page_html(verdict, sections)
