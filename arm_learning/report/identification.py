"""The report of `identify`: measured against predicted torque on held-out time."""

from collections.abc import Mapping, Sequence
from typing import Any

from arm_core.identification.fit import HeldOut
from arm_learning.report.page import (
    Link,
    Section,
    Table,
    Verdict,
    chart,
    line,
    page_html,
    resample,
    spread,
)

MOST_LOGS, MOST_VALUES = 4, 1500


def report_html(
    verdict: Verdict, summary: Mapping[str, Any], held_out: Sequence[HeldOut], prismatic: Any
) -> str:
    """The whole page, from the content of result.json and the held-out torques."""
    joints, errors = summary["joints"], summary["held_out_error"]
    units = ["N" if slides else "N·m" for slides in prismatic]
    drawn, figures = [held_out[index] for index in spread(len(held_out), MOST_LOGS)], []
    for number, part in enumerate(drawn):
        ends, rows = part.time[[0, -1]], slice(MOST_VALUES * 2)
        ends[1] = part.time[rows][-1]
        curves = (
            ("measured", part.measured, 7, "wide"),
            ("the URDF", part.nominal, 1, "dashed"),
            ("identified", part.predicted, 0, "line"),
        )
        for j, joint in enumerate(joints):
            series = [
                line(
                    name,
                    ends,
                    resample(torque[rows], MOST_VALUES // len(drawn))[:, j],
                    colour,
                    kind,
                )
                for name, torque, colour, kind in curves
            ]
            title = f"{joint}, {part.label}" if len(drawn) > 1 else joint
            figures.append(chart(title, units[j], series, id=f"torque-{number}-{j}"))
    lead = "The end of each log, which the fit had not seen, below 6 Hz."
    if len(drawn) < len(held_out) or any(len(part.time) > 2 * MOST_VALUES for part in drawn):
        lead += f" Drawn is about the first minute of {len(drawn)} of the {len(held_out)}."
    by_joint: list[list[str | Link]] = [
        [Link(joint, f"torque-0-{j}"), *(f"{errors[k][joint]:.3g}" for k in ("identified", "urdf"))]
        for j, joint in enumerate(joints)
    ]
    table = Table(("joint", "identified: RMS error", "the URDF's"), by_joint)
    parameters = [
        (
            name,
            *(f"{entry[key]:.4g}" for key in ("stated", "value")),
            f"{entry['deviation']:.2g}",
            "no" if name in summary["undetermined"] else "yes",
        )
        for name, entry in summary["parameters"].items()
    ]
    header = ("parameter", "stated", "found", "standard deviation", "determined")
    about = (
        "A body goes by the joint that moves it. In that joint's frame, mx, my and mz are its mass "
        "times its centre, and ixx to izz its inertia. Units are SI. A parameter that the logs did "
        "not determine moves no joint, or only in a sum with others; it stays near the stated one."
    )
    sections = [
        Section("torques", "Torque on held-out time", lead, figures, [table], layout="gallery"),
        Section("parameters", "Parameters", about, tables=[Table(header, parameters)]),
        Section("notes", "Notes", "What was repaired or left out.", notes=summary["notes"]),
    ]
    return page_html(verdict, sections)
