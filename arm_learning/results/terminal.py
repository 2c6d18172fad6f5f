"""A result as text for the terminal."""

import textwrap
from collections.abc import Sequence

from arm_learning.results import words
from arm_learning.results.result import Result

MOST_AGENTS_LISTED = 20


def terminal_text(result: Result) -> str:
    """The table of weights, what each agent could tell alone, and the verdict."""
    estimate, team, truth = result.estimate, result.team, result.truth
    parts = [_columns(*words.weight_table(result))]
    if truth is not None:
        error = words.overall_error(estimate.weights, truth)
        parts.append(f"Overall error against the true weights: {words.percent(error)}")
    if estimate.goals is not None:
        parts.append(f"Learned goal: {estimate.goals.round(5).tolist()}")
    if team:
        header, rows = words.agent_table(result)
        table = _columns(header, rows[:MOST_AGENTS_LISTED])
        more = "\n(the others are in report.html)" if len(rows) > MOST_AGENTS_LISTED else ""
        parts.append(f"What each agent could tell alone:\n{table}{more}")
        parts.append(f"Together, the agents {words.agreement(team)}.")
    verdict = " ".join([f"{words.HEADLINES[result.status]}.", *words.explanation(result)])
    return "\n\n".join(
        [*parts, textwrap.fill(verdict, 100, break_long_words=False, break_on_hyphens=False)]
    )


def _columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "   ".join([name.ljust(first), *map(str.rjust, cells, others)])
        for name, *cells in (header, *rows)
    )
