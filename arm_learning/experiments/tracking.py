"""The experiment of Kamalapurkar et al.: a two-link arm learns to track while it is probed."""

import io
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adp_controller.controller import Controller
from adp_controller.paper.actor_critic import PROBING_TIME, History, learn_continuously
from adp_controller.paper.law import PaperLaw
from arm_core.arrays import Array
from arm_core.files import write_results
from arm_core.optimal.steps import motion_cost
from arm_core.task_file import make_task
from arm_learning.tracking import Run, run_closed_loop

TASK = {
    "robot": "two_link_horizontal",
    "reference": {"sinusoid": {"amplitude": [1 / 2, 1 / 3], "frequency": [2, 3]}},
    "law": "paper",
    "cost": [
        {"feature": "torque_error", "weight": [1, 1]},
        {"feature": "position", "weight": [10, 10]},
        {"feature": "velocity", "weight": [2, 2]},
    ],
}
START = np.array([[1.8, 1.6], [0.0, 0.0]])
DURATION = 60.0
TRIAL_DURATION = 20.0
# From the simulation code that the authors published.
PUBLISHED_WEIGHTS = np.array([
    83.3664, 2.3701, 27.0535, 2.7815, -2.8256, 0.2011, 14.1350, 29.8141, 18.8767, 4.1102, 3.4763,
    6.6976, 9.7107, 15.5796, 4.9742, 12.4247, 11.3107, 3.2942, 1.1971, -1.9995, 4.5520, -0.4690,
    0.5655,
])  # fmt: skip


def run(out: Path) -> None:
    """Run the experiment, print its outcome, and write `tracking.png` and `tracking.json`."""
    task = make_task(TASK)
    controller = Controller(task)
    law = controller.law
    assert isinstance(law, PaperLaw)
    error = (START - task.reference.at(0.0)[:2]).ravel()
    history = learn_continuously(task.arm, task.reference, law.cost, error, DURATION)
    sampled = run_closed_loop(controller, START[0], START[1], DURATION)
    law.learning = False
    trial = run_closed_loop(controller, START[0], START[1], TRIAL_DURATION)
    cost = motion_cost(task, trial.motion)

    found = {"continuous": history.critic[-1], "sampled": law.weights.critic}
    norm = np.linalg.norm(PUBLISHED_WEIGHTS)
    misses = {key: np.linalg.norm(w - PUBLISHED_WEIGHTS) / norm for key, w in found.items()}
    outcome = {
        "format": 1,
        "published_weights": PUBLISHED_WEIGHTS.tolist(),
        "weights": {key: weights.tolist() for key, weights in found.items()},
        "relative_error": misses,
        "policy_cost": cost,
    }
    picture = io.BytesIO()
    _plot(history, sampled, found).savefig(picture, format="png", dpi=130)
    files = out / "tracking.png", out / "tracking.json"
    write_results({files[0]: picture.getvalue(), files[1]: json.dumps(outcome, indent=2)})
    print(
        f"Distance from the 23 published weights, over their norm: {misses['continuous']:.2%} in "
        f"continuous time, {misses['sampled']:.2%} sampled at 500 Hz.\n"
        f"The policy learned at 500 Hz costs {cost:.2f} from the paper's start.\n"
        f"Wrote {files[0]} and {files[1]}"
    )


def _plot(history: History, sampled: Run, found: dict[str, Array]) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    *panels, final = figure.subplots(3, 2).ravel()
    curves = (
        ("Tracking error e", history.time, history.error, ["e₁", "e₂", "e₃", "e₄"]),
        ("Torque at 500 Hz (Nm)", sampled.time, sampled.torque, ["shoulder", "elbow"]),
        ("Critic weights", history.time, history.critic, None),
        ("Actor weights", history.time, history.actor, None),
        ("Bellman error δ", history.time, history.bellman_error, None),
    )
    for panel, (title, time, values, labels) in zip(panels, curves, strict=True):
        lines = panel.plot(time, values, linewidth=0.8)
        panel.axvspan(0, PROBING_TIME, color="0.93")
        panel.set(title=title, xlabel="time (s); shaded while probing")
        if labels:
            panel.legend(lines, labels, loc="upper right")
    panels[-1].set_yscale("symlog")
    numbers = 1 + np.arange(len(PUBLISHED_WEIGHTS))
    final.bar(numbers, PUBLISHED_WEIGHTS, color="0.8", label="published")
    for (label, weights), marker in zip(found.items(), "+x", strict=True):
        final.plot(numbers, weights, marker, label=label)
    final.set(title="Final critic weights", xlabel="basis function")
    final.legend()
    return figure
