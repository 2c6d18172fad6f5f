"""Putting the report together."""

import html
import json
from dataclasses import replace
from pathlib import Path
from string import Template

import numpy as np

from arm_core.model.motion import Motion
from arm_learning.report import charts, sections
from arm_learning.report.clips import animation
from arm_learning.report.markup import serialise
from arm_learning.results.result import Result
from arm_learning.results.words import HEADLINES

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("drawing", "chart", "stage", "player", "fits", "network", "main")


def report_html(result: Result) -> str:
    """The whole page, with its style, scripts and data inside."""
    arm, team = result.task.arm, result.team
    with np.errstate(all="ignore"):  # a fit that diverged is drawn as a gap
        data = {
            "joints": arm.joints,
            **animation(arm, _with_references(result)),
            "fits": charts.fits(result),
            "segments": len(result.segments),
            "network": team and charts.network(team, result.estimate.weights),
        }
    parts = (sections.verdict, sections.weights, sections.agents, sections.segments, sections.notes)
    return Template(_asset("page.html")).substitute(
        {part.__name__: serialise(part(result)) for part in parts},
        title=html.escape(f"{HEADLINES[result.status]}: {sections.subject(result)}"),
        style=_asset("style.css"),
        script="\n".join(_asset(f"{name}.js") for name in SCRIPTS),
        # No name in the data can end the script element if no `<` stands there.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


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


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")
