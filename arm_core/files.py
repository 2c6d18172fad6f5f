"""Writing results so that a reader never finds half of one."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arm_core.errors import InputError

Place = str | Path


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


# What commands write besides recordings, and may write again.
RESULT_SUFFIXES = (".json", ".yaml", ".html", ".png", ".svg")


def refuse_to_overwrite_recording(*paths: str | Path) -> None:
    """Check output files or folders before the work starts.

    A folder is refused if it is a bag. A file that has content is refused unless it is a result,
    since a recording may go by any name.
    """
    for path in map(Path, paths):
        if path.is_dir():
            taken = any(any(path.glob(name)) for name in ("metadata.yaml", "*.mcap", "*.db3"))
        else:
            result = path.resolve().suffix in RESULT_SUFFIXES and path.name != "metadata.yaml"
            taken = path.is_file() and path.stat().st_size > 0 and not result
        if taken:
            raise InputError(
                f"{path}: it exists, and no command overwrites a recording; "
                "choose another name with --out, or remove it first"
            )
