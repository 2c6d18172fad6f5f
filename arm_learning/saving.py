"""Saving tasks, motions and result folders, whole or not at all."""

import json
import logging
import math
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np

from arm_core.errors import InputError
from arm_core.files import (
    Place,
    refuse_to_overwrite_recording,
    refuse_to_replace_foreign,
    with_checksum,
    write_files,
    write_results,
)
from arm_core.model.task import FROM_TOPIC, Task
from arm_core.task_file import task_text

FORMAT = 1
NAMES = ("result.json", "task.yaml", "report.html")
SUCCESSES = ("identified", "learned")
FAILED = "failed"
ROBOT = "robot.urdf"

_log = logging.getLogger(__name__)


@singledispatch
def save(what: object, path: Place) -> Path | None:
    """Write a result to a folder, a plan or a run to a new CSV file, or a task to a YAML file.

    Only what an earlier `save` wrote, and nobody has changed since, is replaced.

    Args:
        what: What `learn`, `identify`, `plan`, `track`, `load_task` or `make_task` returned.
        path: The folder or file.

    Returns:
        For a result, its folder: `path`, or `path/failed` if it failed and `path` holds a good one.
    """
    raise InputError(f"a {type(what).__name__} cannot be saved; give a result, plan, run or task")


@save.register
def _save_task(task: Task, path: Place) -> None:
    path = Path(path)
    _refuse_to_replace_input(path, _files_of(task))
    write_results({path: portable_text(task, path.parent)})


def check_folder(folder: Path, inputs: Sequence[Path] = (), extra: Iterable[str] = ()) -> None:
    """Refuse, before any work, a folder where results would replace anything but results."""
    if not os.path.isdir(next(filter(os.path.exists, (folder, *folder.absolute().parents)))):
        raise InputError(f"{folder}: a file is in the way; give --out a folder")
    refuse_to_overwrite_recording(folder)
    paths = [folder / name for name in (*NAMES, *extra)]
    for path in paths:
        _refuse_to_replace_input(path, inputs)
    refuse_to_replace_foreign(*(path for path in paths if not _from_first_release(path)))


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
) -> Path:
    """Write result.json, task.yaml and report.html together, and return their folder.

    Args:
        summary: The content of result.json. It may hold arrays.
        remark: The comment at the top of task.yaml.
        report: The page.
        good: Whether the run succeeded. If not, it goes beside a good result, into `failed/`.
        inputs: The files that the result came from, which it must not replace.
        extra: The text of further files, by name.
    """
    if not good and _summary(folder).get("status") in SUCCESSES:
        _log.warning("%s keeps its good result; this run's goes to %s", folder, folder / FAILED)
        folder /= FAILED
    files = dict(extra or {})
    if task.entries["robot"] == FROM_TOPIC:  # it came from a bag or a driver, which may not last
        files[ROBOT] = task.arm.urdf
        task = task.with_entries(robot=folder.resolve() / ROBOT)
    check_folder(folder, inputs, files)
    printable = "".join(letter if letter.isprintable() else " " for letter in remark)
    comment = "".join(f"# {line}\n" for line in textwrap.wrap(printable, 98))
    contents = (
        json.dumps(_strict({"format": FORMAT, **summary}), indent=2, allow_nan=False),
        comment + portable_text(task, folder),
        report,
    )
    files |= zip(NAMES, contents, strict=True)
    write_files({folder / name: with_checksum(Path(name), text) for name, text in files.items()})
    return folder


def portable_text(task: Task, folder: Path) -> str:
    """A task file for `folder`. Its paths are relative if its files lie there, else absolute."""
    inside = all(path.is_relative_to(folder.resolve()) for path in _files_of(task))
    return task_text(task, folder if inside else None)


def _files_of(task: Task) -> list[Path]:
    entries = (*task.entries.values(), *task.entries.get("reference", {}).values())
    return [entry for entry in entries if isinstance(entry, Path)]


def _refuse_to_replace_input(path: Path, inputs: Sequence[Path]) -> None:
    if os.path.exists(path) and any(map(path.samefile, filter(os.path.exists, inputs))):
        raise InputError(f"{path}: the output would replace this input; choose another place")


def _summary(folder: Path) -> dict[str, Any]:
    """An earlier result.json, if there is one."""
    path = folder / NAMES[0]
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _from_first_release(path: Path) -> bool:
    """Its results have no checksum. A file of one is as old as its result.json, unless edited."""
    summary = _summary(path.parent)
    if "written_by" in summary or not {"format", "status", "intervals"} <= summary.keys():
        return False
    written = path.with_name(NAMES[0]).stat().st_mtime
    return path.name in NAMES and path.is_file() and abs(path.stat().st_mtime - written) < 1


def _strict(value: Any) -> Any:
    """Plain lists and numbers, with null where JSON has no such number."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
