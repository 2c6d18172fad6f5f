"""The report on a motion learned from people: one page of still drawings, with no script."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from arm_core.arrays import Array

WIDTH, HEIGHT, LEFT, EDGE = 360, 220, 48, 22
STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 1160px; margin: auto; padding: 20px; overflow-wrap: anywhere; }
th, td { padding: 4px 20px 4px 0; text-align: left; }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 16px; }
figure { margin: 0; } text { fill: currentColor; font-size: 11px; } rect, path { fill: none; }
rect { stroke: #8885; } .used { stroke: #888; } .left-out { stroke: #d8324f; stroke-dasharray: 3; }
.learned { stroke: #2f74f0; stroke-width: 2.5; } .band { fill: #2f74f0; opacity: 0.2; }
"""


def page_html(data: dict[str, Any]) -> str:
    """The whole page, from `Learned.page_data`."""
    headline, *sentences = map(escape, data["sentences"])
    learned = {name: np.array(rows) for name, rows in data["learned"].items() if rows}
    # Other groups, such as the moves back, would only hide the motion.
    shown = [d for d in data["drawn"] if d["left_out"] != "another group"]
    lines = [("used" if d["used"] else "left-out", d) for d in shown] + [("learned", learned)]

    def over_time(values: Array) -> Array:
        return np.column_stack([np.linspace(0, data["duration"], len(values)), values])

    figures = []
    for j, (joint, unit) in enumerate(zip(data["joints"], data["units"], strict=True)):
        curves = [(kind, over_time(np.array(d["position"])[:, j])) for kind, d in lines]
        if "lower" in learned:
            lower, upper = (over_time(learned[edge][:, j]) for edge in ("lower", "upper"))
            curves.insert(0, ("band", np.vstack([lower, upper[::-1]])))
        figures.append(_figure(f"{joint} ({unit}) over time (s)", curves))
    a, b = sorted(np.argsort(np.ptp(learned["tool"], axis=0))[1:])
    paths = [(kind, 1e3 * np.array(d["tool"])[:, [a, b]]) for kind, d in lines]
    figures.insert(0, _figure(f"The tool: {'xyz'[b]} over {'xyz'[a]} (mm)", paths, square=True))
    listed = [(d["label"], d["group"], d["left_out"] or "used") for d in data["demonstrations"]]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{headline}</title><style>{STYLE}</style></head><body>
<h1>{headline}</h1>
{_table(data["score"])}
{"".join(f"<p>{sentence}</p>" for sentence in sentences)}
<h2>The demonstrations and the learned motion</h2>
<p>Grey lines are the demonstrations, without their pauses and stretched to one duration. Dashed red
ones were left out. Blue is the learned motion between the mean start and the mean goal, with the
95% band for those two.</p>
<div class="gallery">{"".join(figures)}</div>
<h2>What was found</h2>
{_table([("Move", "Group", "Outcome"), *listed])}
{"".join(f"<p>{escape(note)}</p>" for note in data["notes"])}
</body></html>
"""


def _table(rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for number, row in enumerate(rows):
        cell = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{cell}>{escape(str(c))}</{cell}>" for c in row) + "</tr>")
    return f"<table>{''.join(lines)}</table>"


def _figure(caption: str, curves: Sequence[tuple[str, Array]], square: bool = False) -> str:
    """Each (N, 2) curve as a path of its CSS class. With `square`, both axes have one scale."""
    points = np.vstack([curve for _, curve in curves])
    room = np.array([WIDTH - LEFT - 4, HEIGHT - EDGE - 4])
    unit = np.maximum(np.ptp(points, axis=0), 1e-3) / room
    unit = np.full(2, unit.max()) if square else unit
    low = (points.min(axis=0) + points.max(axis=0) - unit * room) / 2
    high, bottom = low + unit * room, HEIGHT - EDGE
    parts = [f'<rect x="{LEFT}" y="4" width="{room[0]}" height="{room[1]}"/>']
    for kind, curve in curves:
        pixels = [LEFT, bottom] + (curve - low) / unit * [1, -1]
        parts.append(
            f'<path class="{kind}" d="M{" ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)}"/>'
        )
    for x, y, anchor, value in (
        (LEFT, HEIGHT - 6, "start", low[0]),
        (WIDTH - 4, HEIGHT - 6, "end", high[0]),
        (LEFT - 4, bottom, "end", low[1]),
        (LEFT - 4, 14, "end", high[1]),
    ):
        parts.append(f'<text x="{x}" y="{y}" text-anchor="{anchor}">{round(value, 2):.4g}</text>')
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">{"".join(parts)}</svg></figure>'
    )
