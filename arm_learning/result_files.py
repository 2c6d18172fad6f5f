"""A result of the exact estimator as result.json, task.yaml and report.html."""

from pathlib import Path
from typing import Any

from arm_core.files import Place
from arm_learning import saving
from arm_learning.report.weights import report_html
from arm_learning.results.result import Result, Team
from ioc_agents.estimator.result import IDENTIFIED, Estimate


@saving.save.register
def write_result(result: Result, folder: Place) -> Path:
    """Write the three files. The task file gets weights only if they were identified."""
    if result.status == IDENTIFIED:
        remark = "Learned by arm-learning. The weights' intervals are in result.json."
        task = result.learned_task
    else:
        remark = f"No weights, because the result is {result.status}. {result.estimate.reason}"
        task = result.task.with_weights(None)
    return saving.write_folder(
        Path(folder),
        summarise(result),
        task,
        remark,
        report_html(result),
        good=result.status == IDENTIFIED,
        inputs=result.sources,
    )


def summarise(result: Result) -> dict[str, Any]:
    """The content of result.json."""
    estimate, team, truth = result.estimate, result.team, result.truth
    content = {**_verdict(estimate), "joints": result.task.arm.joints}
    if truth is not None:
        content["true_weights"] = dict(zip(estimate.names, truth, strict=True))
    if estimate.goals is not None:
        content["goals" if estimate.goals.ndim == 2 else "goal"] = estimate.goals
    if estimate.model_shares:
        content["model_shares"] = {
            source: dict(zip(estimate.names, shares, strict=True))
            for source, shares in estimate.model_shares.items()
        }
    if estimate.advice:
        content["advice"] = estimate.advice
    content["noise"] = estimate.noise
    content["segments"] = result.segment_records
    if team:
        content["agents"] = [
            {**_verdict(agent.final), "alone": _verdict(agent.alone)} for agent in team.agents
        ]
        content["network"] = _network(team)
    return {**content, "notes": result.notes}


def _verdict(estimate: Estimate) -> dict[str, Any]:
    return {
        "status": estimate.status,
        **({} if estimate.status == IDENTIFIED else {"reason": estimate.reason}),
        "weights": dict(zip(estimate.names, estimate.weights, strict=True)),
        "intervals": dict(zip(estimate.names, estimate.intervals, strict=True)),
    }


def _network(team: Team) -> dict[str, Any]:
    return {
        "protocol": team.protocol,
        "edges": team.edges,
        "rounds": team.rounds,
        "bytes": team.bytes_sent,
        "disagreement": team.disagreement,
    }
