"""result.json, task.yaml and report.html, written together or not at all."""

import json
import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arm_cli.results.report.page import report_html
from arm_cli.results.result import Result, Team
from arm_io.output import write_files
from arm_io.overwriting import refuse_to_overwrite_recording
from arm_io.task_file import task_text
from arm_model.errors import InputError
from arm_model.task import Task
from ioc_agents.estimator.result import IDENTIFIED, Estimate

FORMAT = 1
NAMES = ("result.json", "task.yaml", "report.html")


def check_folder(folder: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work, a folder where results would replace anything but results."""
    summary, task, _ = paths = [folder / name for name in NAMES]
    if not next(p for p in (folder, *folder.absolute().parents) if p.exists()).is_dir():
        raise InputError(f"{folder}: a file is in the way; give --out a folder")
    refuse_to_overwrite_recording(folder)
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path}: a folder is in the way; give --out another folder")
        refuse_to_replace_input(path, inputs)
    if task.exists() and not summary.exists():
        raise InputError(f"{task}: it is no earlier result, so it stays; give --out another folder")


def refuse_to_replace_input(path: Path, inputs: Sequence[Path]) -> None:
    """Raise an `InputError` if `path` is one of `inputs`, under any name."""
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path}: the output would replace this input; choose another place")


def write_result(result: Result, folder: Path) -> None:
    """Write the three files. The task file gets weights only if they were identified."""
    check_folder(folder, result.sources)
    if result.status == IDENTIFIED:
        remark = "Learned by arm-learning. The weights' intervals are in result.json."
        task = result.learned_task
    else:
        remark = f"No weights, because the result is {result.status}. {result.estimate.reason}"
        task = result.task.with_weights(None)
    printable = "".join(letter if letter.isprintable() else " " for letter in remark)
    comment = "".join(f"# {line}\n" for line in textwrap.wrap(printable, 98))
    contents = (
        json.dumps(_strict(summarise(result)), indent=2, allow_nan=False) + "\n",
        comment + portable_text(task, folder),
        report_html(result),
    )
    write_files({folder / name: text for name, text in zip(NAMES, contents, strict=True)})


def portable_text(task: Task, folder: Path) -> str:
    """A task file for `folder`. Its paths are relative if its files lie there, else absolute."""
    entries = (task.entries["robot"], *task.entries["reference"].values())
    paths = [entry for entry in entries if isinstance(entry, Path)]
    inside = all(path.is_relative_to(folder.resolve()) for path in paths)
    return task_text(task, folder if inside else None)


def summarise(result: Result) -> dict[str, Any]:
    """The content of result.json."""
    estimate, team, truth = result.estimate, result.team, result.truth
    content = {"format": FORMAT, **_verdict(estimate), "joints": result.task.arm.joints}
    if truth is not None:
        content["true_weights"] = dict(zip(estimate.names, truth, strict=True))
    if estimate.goals is not None:
        content["goals" if estimate.goals.ndim == 2 else "goal"] = estimate.goals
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


def _strict(value: Any) -> Any:
    """Plain lists and numbers, with null where JSON has no such number."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
