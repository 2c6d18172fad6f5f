"""A result in plain words and short figures, for the report and the terminal alike."""

import numpy as np

from arm_core.arrays import Array, Mask
from arm_learning.results.result import Result, Team
from ioc_agents.estimator.result import IDENTIFIED, POOR_FIT, UNIDENTIFIABLE, Estimate

HEADLINES = {
    IDENTIFIED: "The cost is identified",
    UNIDENTIFIABLE: "The data does not determine the cost",
    POOR_FIT: "This cost does not explain the motions",
}
ALONE = {
    IDENTIFIED: "can tell alone",
    UNIDENTIFIABLE: "cannot tell alone",
    POOR_FIT: "poor fit alone",
}
WIDE = 0.25  # an interval's reach, as a share of its weight


def explanation(result: Result) -> list[str]:
    """Why to believe the weights or not, and what follows."""
    estimate = result.estimate
    if result.status != IDENTIFIED:
        return [estimate.reason, "Do not use these weights. They are left out of task.yaml."]
    names = np.array(estimate.names)
    text = "One set of weights makes these motions optimal, or nearly so."
    if len(rough := names[reaches(estimate) > WIDE]):
        text += f" Known only roughly: {', '.join(rough)}."
    else:
        text += f" With 95% confidence, each weight is right to {widest(estimate)}."
    if len(small := names[_negligible(estimate)]):
        text += f" Left aside as too small to tell from zero: {', '.join(small)}."
    if left_out := sum(report.discounted for report in estimate.segments):
        text += f" Discounted for fitting far worse than the rest: {counted(left_out, 'segment')}."
    return [text, "The weights are in task.yaml, ready to plan and track with."]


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
        [name, f"{weight:.5g}", f"{low:.5g} to {high:.5g}" if np.isfinite(high) else "open"]
        for name, weight, (low, high) in zip(
            estimate.names, estimate.weights, estimate.intervals, strict=True
        )
    ]
    rows[0][2] = "fixed"
    if truth is not None:
        header += ["true", "error"]
        for row, true, error in zip(rows, truth, relative(estimate.weights, truth), strict=True):
            row += [f"{true:.5g}", f"{error:+.2%}" if np.isfinite(error) else "-"]
    return header, rows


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
    return f"±{percent(max(reach, 1e-6))}" if reach < 10 else "open"


def agreement(team: Team) -> str:
    """How closely the agents agree."""
    return f"agree to {team.disagreement:.1g}" if team.disagreement else "agree exactly"


def counted(count: int, noun: str) -> str:
    """`1 segment`, `2 segments`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
