"""The data behind the charts of fitted motions and of the agents."""

from typing import Any

import numpy as np

from arm_core.arrays import Array
from arm_core.model.motion import Motion
from arm_learning.report.thinning import resample, rounded, spread
from arm_learning.results.result import Result, Team
from ioc_agents.segments import Segment

FIT_VALUES = 90_000  # over all fits
FEWEST_ROWS, MOST_ROWS = 30, 120  # in one fit
HISTORY_VALUES = 10_000  # over all agents
NO_DISTANCE = 1e-15


def fits(result: Result) -> list[dict[str, Any]]:
    """Each segment beside its fit; past the budget, the worst and an even choice of the others."""
    fitted, reports = result.estimate.fitted, result.estimate.segments
    if not fitted:
        return []
    per_row = 6 * result.task.arm.dof
    room = FIT_VALUES // (FEWEST_ROWS * per_row)
    chosen = np.arange(len(fitted))
    if len(fitted) > room:
        worst = np.argsort([report.misfit for report in reports])[-(room // 3) :]
        chosen = np.union1d(worst, spread(len(fitted), room - room // 3))
    rows = min(FIT_VALUES // (len(chosen) * per_row), MOST_ROWS)
    return [
        {
            "label": result.segments[index].label,
            "duration": result.segments[index].length * result.segments[index].step,
            "discounted": bool(reports and reports[index].discounted),
            "channels": _channels(result.segments[index], fitted[index], rows),
        }
        for index in chosen.tolist()
    ]


def _channels(segment: Segment, fit: Motion, rows: int) -> dict[str, Any]:
    """Positions and velocities are shown against the reference, which would hide the rest."""
    q, v, u = np.hsplit(segment.measured, 3)
    q_d, v_d, _ = segment.reference.at(segment.time) if segment.reference else (0.0, 0.0, 0.0)
    suffix = " error" if segment.reference else ""
    pairs = {
        f"position{suffix}": (q - q_d, fit.position - q_d),
        f"velocity{suffix}": (v - v_d, None if fit.velocity is None else fit.velocity - v_d),
        "torque": (u, fit.effort),
    }
    return {
        name: {
            "recorded": rounded(resample(recorded, rows).T),
            "fitted": rounded(resample(fitted, rows).T),
        }
        for name, (recorded, fitted) in pairs.items()
        if fitted is not None and np.isfinite(recorded).any()
    }


def network(team: Team, final: Array) -> dict[str, Any]:
    """The graph, and each agent's distance from the `final` weights over their norm."""
    agents = []
    for agent in team.agents:
        history = agent.history[spread(len(agent.history), HISTORY_VALUES // len(team.agents))]
        history = history.reshape(-1, 1 + len(final))
        distance = np.linalg.norm(history[:, 1:] - final, axis=1) / np.linalg.norm(final)
        short = [float(f"{d:.2g}") for d in np.maximum(distance, NO_DISTANCE)]
        agents.append(
            {
                "alone": agent.alone.status,
                "clock": history[:, 0].round(2).tolist(),
                "distance": [d if np.isfinite(d) else None for d in short],
            }
        )
    edges = np.array(team.edges, dtype=int).tolist()
    return {"agents": agents, "edges": edges, "unit": "" if team.clock == "round" else " s"}
