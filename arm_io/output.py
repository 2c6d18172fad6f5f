"""Writing results so that a reader never finds half of one."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arm_model.errors import InputError


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place, and move them in only when all are complete."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in contents}
    written = []
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as draft:
                written.append(drafts[path])
                draft.write(content.encode() if isinstance(content, str) else content)
        for path in contents:
            drafts[path].replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it ({error.strerror}); choose another place"
        ) from error
    finally:
        for leftover in written:
            leftover.unlink(missing_ok=True)


def yaml_text(content: Any, compact: bool = False) -> str:
    """YAML with the keys in their order. `compact` puts each innermost list on one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = (None, 100) if compact else (False, 2**16)
    yaml.dump(content, text)
    return text.getvalue()
