"""What every report is made of, as plain data, and the page that shows it.

Jinja2 escapes all text, and the scripts set text only as text, so users' names stay names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arm_core.arrays import Array

ASSETS = Path(__file__).parent / "assets"
MOST_ROWS = 500

Figure = dict[str, Any]


@dataclass(frozen=True)
class Link:
    """Text that leads to a figure's `id`."""

    text: str
    target: str


@dataclass(frozen=True)
class Table:
    """Rows of text under a header. The page shows the first `MOST_ROWS`, and says so."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Link]]


@dataclass(frozen=True)
class Section:
    """A card: a heading, a line on how to read it, and then whichever of the rest it has.

    Attributes:
        layout: `pair` or `gallery`, for the figures.
        views: The names of the views that each figure has, between which buttons switch.
    """

    id: str
    title: str
    lead: str = ""
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    layout: str = "pair"
    views: Sequence[str] = ()


@dataclass(frozen=True)
class Verdict:
    """The top of a report, and the end of a command's text.

    Attributes:
        sentence: The result in one plain sentence.
        command: What to type next, after `purpose`.
        remarks: Anything else that the user should know.
        tiles: A few figures, by what they are.
    """

    status: str
    subject: str
    sentence: str
    purpose: str = ""
    command: str = ""
    remarks: Sequence[str | Link] = ()
    tiles: dict[str, str] = field(default_factory=dict)


def page_html(verdict: Verdict, sections: Sequence[Section], animation: Any = None) -> str:
    """The whole page, with its style, scripts and data inside."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    shown = [s for s in sections if s.figures or s.tables or s.notes]
    return environment.get_template("page.html").render(
        verdict=verdict,
        sections=shown,
        most_rows=MOST_ROWS,
        asset=lambda name: (ASSETS / name).read_text(encoding="utf-8"),
        data={"figures": [f for section in shown for f in section.figures], "animation": animation},
    )


def chart(title: str, unit: str, series: Sequence[Figure], **options: Any) -> Figure:
    """A line chart, whose values have `unit`.

    Args:
        options: `across`, the horizontal axis's name, by default seconds; `id`, for links; `range`,
            of the values; `log` or `square`, for the scales; `knee`, beyond which the scale is
            logarithmic on both sides of zero.
    """
    return {"title": title, "unit": unit, "series": series, "across": "time (s)", **options}


def line(name: str, x: Any, y: Array, colour: int, kind: str = "line", digits: int = 4) -> Figure:
    """One series. `x` has a value for each of `y`, or the two ends of evenly spaced ones.

    Args:
        kind: `line`; `thin`, `wide` or `dashed`; or `area`, for a closed outline.
    """
    values = {"x": rounded(np.asarray(x, float), 6), "y": rounded(y, digits)}
    return {"name": name, **values, "colour": colour, "kind": kind}


def joint_lines(
    names: Sequence[str], ends: Any, rows: Array, kind: str = "line", digits: int = 4
) -> list[Figure]:
    """A series for each column of evenly spaced rows (N, n), in its joint's colour."""
    return [line(name, ends, rows[:, j], j, kind, digits) for j, name in enumerate(names)]


def unit(prismatic: Any, turning: str, sliding: str) -> str:
    """The unit of a quantity that some joints have, of either kind or of both."""
    return " or ".join(dict.fromkeys(sliding if slides else turning for slides in prismatic))


def spread(length: int, count: int) -> NDArray[np.intp]:
    """At most `count` indices, spread evenly over `length`, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)


def resample(rows: Array, count: int) -> Array:
    """At most `count` evenly spaced rows, interpolated."""
    if len(rows) <= count:
        return rows
    places = np.linspace(0, len(rows) - 1, count)
    below = np.minimum(places.astype(int), len(rows) - 2)
    resampled: Array = rows[below] + (places - below)[:, None] * (rows[below + 1] - rows[below])
    return resampled


def keep_peaks(rows: Array, count: int) -> Array:
    """At most `count` rows: each stretch's lowest and highest value, in the order of its trend."""
    if len(rows) <= count:
        return rows
    bounds = spread(len(rows) + 1, count // 2 + 1)
    low, high = (extreme.reduceat(rows, bounds[:-1]) for extreme in (np.fmin, np.fmax))
    falling = rows[bounds[:-1]] > rows[bounds[1:] - 1]
    pairs = np.stack([np.where(falling, high, low), np.where(falling, low, high)], axis=1)
    return pairs.reshape(-1, rows.shape[1])


def rounded(values: Array, digits: int = 4) -> Any:
    """Nested lists with `digits` digits in the largest value, and None where it is not finite."""
    finite = np.isfinite(values)
    largest = np.abs(values[finite]).max(initial=1e-12)
    short = values.round(digits - 1 - int(np.floor(np.log10(largest))))
    return np.where(finite, short, np.array(None)).tolist()
