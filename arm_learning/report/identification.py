"""The report of `identify`: measured against predicted torque on held-out time."""

from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from arm_core.identification.fit import HeldOut
from arm_learning.report.markup import serialise, table, tag

COLOURS = {"measured": "black", "predicted": "royalblue", "nominal": "darkorange"}


def report_html(summary: Mapping[str, Any], held_out: Sequence[HeldOut]) -> str:
    """The whole page, from the content of result.json and the held-out torques."""
    errors = summary["held_out_error"]
    rows = [
        (j, f"{errors['identified'][j]:.3g}", f"{errors['urdf'][j]:.3g}") for j in errors["urdf"]
    ]
    body = tag(
        "body",
        tag("h1", summary["reason"]),
        table(("Joint", "Identified, N·m", "URDF, N·m"), rows),
        tag("p", f"The logs did not determine: {', '.join(summary['undetermined']) or 'nothing'}."),
        tag("p", "Measured torque is black, the identified arm's blue, and the URDF's orange."),
        *(
            tag("section", tag("h2", f"{part.label}: {joint}"), _chart(part, column))
            for part in held_out
            for column, joint in enumerate(summary["joints"])
        ),
    )
    return f'<!doctype html><meta charset="utf-8"><title>Identification</title>{serialise(body)}'


def _chart(part: HeldOut, joint: int) -> Element:
    stride = 1 + len(part.time) // 1000
    curves = np.array([getattr(part, name)[::stride, joint] for name in COLOURS])
    heights = 200 * (curves.max() - curves) / (np.ptp(curves) or 1)
    across = np.linspace(0, 800, curves.shape[1])
    lines = [
        tag(
            "polyline",
            fill="none",
            stroke=colour,
            points=" ".join(map("{:.0f},{:.1f}".format, across, y)),
        )
        for colour, y in zip(COLOURS.values(), heights, strict=True)
    ]
    return tag("svg", *lines, viewBox="0 0 800 200")
