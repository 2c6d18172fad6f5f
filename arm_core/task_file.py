"""Task files on disk."""

from pathlib import Path
from typing import Any

from arm_core.files import Place, yaml_text
from arm_core.inputs import parse_yaml, read_bytes, within
from arm_core.model.arm import Arm
from arm_core.model.references import Reference
from arm_core.model.task import Task, parse_task


def load_task(path: str | Path, urdf: str | None = None) -> Task:
    """Read and check a task file. `urdf`, if given, takes the place of its `robot`."""
    path = Path(path)
    with within(path):
        return make_task(parse_yaml(read_bytes(path)), path.parent, urdf)


def make_task(content: Any, folder: Path = Path(), urdf: str | None = None) -> Task:
    """Check a task given as a dictionary, with paths relative to `folder`."""
    return parse_task(content, folder, _recorded_reference, urdf)


def as_task(task: Task | Place) -> Task:
    """The task itself, or the one in that file."""
    return task if isinstance(task, Task) else load_task(task)


def task_text(task: Task, folder: Path | None = None) -> str:
    """The text of a task file that will lie in `folder`; without one, paths are absolute."""
    return yaml_text(task.describe(folder), compact=True)


def _recorded_reference(path: Path, arm: Arm) -> Reference:
    from arm_core.recordings.recorded_reference import read_reference

    return read_reference(path, arm)
