"""Task files on disk."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arm_model.arm import Arm
from arm_model.inputs import parse_yaml, read_bytes, within
from arm_model.references import Reference
from arm_model.task import Task, parse_task


def load_task(path: str | Path, urdf: str | None = None) -> Task:
    """Read and check a task file. `urdf`, if given, takes the place of its `robot`."""
    path = Path(path)
    with within(path):
        return make_task(parse_yaml(read_bytes(path)), path.parent, urdf)


def make_task(content: Any, folder: Path = Path(), urdf: str | None = None) -> Task:
    """Check a task given as a dictionary, with paths relative to `folder`."""
    return parse_task(content, folder, _recorded_reference, urdf)


def task_text(task: Task, folder: Path | None = None) -> str:
    """The text of a task file that will lie in `folder`; without one, paths are absolute."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 100
    text = io.StringIO()
    yaml.dump(task.describe(folder), text)
    return text.getvalue()


def _recorded_reference(path: Path, arm: Arm) -> Reference:
    from arm_io.recorded_reference import read_reference

    return read_reference(path, arm)
