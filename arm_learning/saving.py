"""Saving tasks, motions and result folders, whole or not at all."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np

from arm_core.errors import InputError
from arm_core.files import Place, refuse_to_overwrite_recording, write_files
from arm_core.model.task import Task
from arm_core.task_file import task_text

FORMAT = 1
NAMES = ("result.json", "task.yaml", "report.html")


@singledispatch
def save(what: object, path: Place) -> None:
    """Write a result to a folder, a plan or a run to a new CSV file, or a task to a YAML file.

    Args:
        what: What `learn`, `identify`, `plan`, `track`, `load_task` or `make_task` returned.
        path: The folder or file.
    """
    raise InputError(f"a {type(what).__name__} cannot be saved; give a result, plan, run or task")


@save.register
def _save_task(task: Task, path: Place) -> None:
    path = Path(path)
    refuse_to_overwrite_recording(path)
    write_files({path: portable_text(task, path.parent)})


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


def write_folder(
    folder: Path,
    summary: Mapping[str, Any],
    task: Task,
    remark: str,
    report: str,
    *,
    good: bool,
    inputs: Sequence[Path] = (),
    extra: Mapping[str, str] | None = None,
) -> None:
    """Write result.json, task.yaml and report.html together.

    Args:
        summary: The content of result.json. It may hold arrays.
        remark: The comment at the top of task.yaml.
        report: The page.
        good: Whether the run succeeded.
        inputs: The files that the result came from, which it must not replace.
        extra: The text of further files, by name.
    """
    check_folder(folder, inputs)
    printable = "".join(letter if letter.isprintable() else " " for letter in remark)
    comment = "".join(f"# {line}\n" for line in textwrap.wrap(printable, 98))
    contents = (
        json.dumps(_strict({"format": FORMAT, **summary}), indent=2, allow_nan=False) + "\n",
        comment + portable_text(task, folder),
        report,
    )
    files = {**dict(zip(NAMES, contents, strict=True)), **(extra or {})}
    write_files({folder / name: text for name, text in files.items()})


def portable_text(task: Task, folder: Path) -> str:
    """A task file for `folder`. Its paths are relative if its files lie there, else absolute."""
    entries = (task.entries["robot"], *task.entries.get("reference", {}).values())
    paths = [entry for entry in entries if isinstance(entry, Path)]
    inside = all(path.is_relative_to(folder.resolve()) for path in paths)
    return task_text(task, folder if inside else None)


def _strict(value: Any) -> Any:
    """Plain lists and numbers, with null where JSON has no such number."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
