"""The experiment of Jin and Mou: five agents, none of which can tell the weights alone."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from arm_core.arrays import Array
from arm_core.files import write_results
from arm_core.model.motion import Motion
from arm_core.optimal.planner import plan
from arm_core.task_file import make_task
from ioc_agents.constraint import constraint, identifiable
from ioc_agents.graph import make_graph
from ioc_agents.network import NetworkRun, run_network
from ioc_agents.segments import Segment, make_segments

TASK = {
    "robot": "two_link",
    "model_uncertainty": 0,
    "reference": {"goal": [np.pi / 2, 0]},
    "integrator": "euler",
    "step": 0.05,
    "cost": [
        {"feature": "torque", "shared": True},
        {"feature": "position"},
        {"feature": "velocity"},
    ],
}
WEIGHTS = np.array([1.0, 20.0, 10.0, 5.0, 3.0])
START = np.array([-np.pi / 2, 0, 0, 0])  # hanging at rest; the goal is upright
DURATION = 3.0
FIRST_STEPS = (0, 10, 20, 30, 40)
SEGMENT_STEPS = 3
PROTOCOLS = ("projection", "least_squares", "gossip")


def run(out: Path) -> None:
    """Run the experiment, print its outcome, and write `ioc.png` and `ioc.json` into `out`."""
    task = make_task(TASK)
    motion = plan(task.with_weights(WEIGHTS), START, DURATION).motion
    (whole,) = make_segments(task, [motion])
    segments = [whole.piece(first, first + SEGMENT_STEPS) for first in FIRST_STEPS]
    constraints = [constraint(task, segment) for segment in segments]
    graph = make_graph("ring", len(segments))
    runs = {name: run_network(task, segments, graph, name) for name in PROTOCOLS}
    outcome: dict[str, Any] = {
        "format": 1,
        "true_weights": dict(zip(task.cost.names, WEIGHTS.tolist(), strict=True)),
        "effectiveness": [len(matrix) for matrix in constraints],
        "identifiable_alone": [identifiable([matrix]) for matrix in constraints],
        "identifiable_together": identifiable(constraints),
        "protocols": {name: _figures(network) for name, network in runs.items()},
    }
    picture = io.BytesIO()
    _plot(motion, task.arm.joints, segments, runs).savefig(picture, format="png", dpi=130)
    write_results(
        {out / "ioc.png": picture.getvalue(), out / "ioc.json": json.dumps(outcome, indent=2)}
    )
    _show(outcome)
    print(f"Wrote {out / 'ioc.png'} and {out / 'ioc.json'}")


def _errors(network: NetworkRun) -> Array:
    """(looks, agents), relative to the norm of the true weights."""
    return np.linalg.norm(network.history - WEIGHTS, axis=2) / np.linalg.norm(WEIGHTS)


def _figures(network: NetworkRun) -> dict[str, Any]:
    return {
        "status": network.estimates[0].status,
        "rounds": network.history_rounds,
        "worst_error": _errors(network).max(axis=1).tolist(),
        "bytes": network.bytes_sent,
    }


def _show(outcome: dict[str, Any]) -> None:
    print(
        f"Data effectiveness of each agent's {SEGMENT_STEPS} steps: {outcome['effectiveness']}; "
        f"the weights need rank {len(WEIGHTS) - 1}.\n"
        f"Agents that could solve alone: {sum(outcome['identifiable_alone'])}. "
        f"Identifiable together: {'yes' if outcome['identifiable_together'] else 'no'}."
    )
    for name, figures in outcome["protocols"].items():
        print(
            f"{name:>14}: {figures['status']} after {figures['rounds'][-1]:>5} rounds, "
            f"worst error {figures['worst_error'][-1]:.1e}"
        )


def _plot(
    motion: Motion, joints: tuple[str, ...], segments: list[Segment], runs: dict[str, NetworkRun]
) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    overview, *panels = figure.subplots(2, 2).ravel()
    for angle, joint, style in zip(motion.position.T, joints, ("k-", "k--"), strict=True):
        overview.plot(motion.time, angle, style, label=joint)
    for agent, segment in enumerate(segments):
        span = segment.time[[0, -1]]
        overview.axvspan(*span, color=f"C{agent}", alpha=0.4, label=f"agent {agent}")
    overview.set(title="One optimal motion, and who sees what", xlabel="time (s)", ylabel="rad")
    figure.legend(ncols=len(segments) + len(joints), loc="outside upper center")
    for panel, (name, network) in zip(panels, runs.items(), strict=True):
        panel.semilogy(network.history_rounds, np.maximum(_errors(network), 1e-16))
        panel.set(title=name, xlabel="round", ylabel="each agent's error", ylim=(1e-14, 10))
        panel.xaxis.get_major_locator().set_params(integer=True)
        panel.grid(alpha=0.3)
    return figure
