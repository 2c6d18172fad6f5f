"""Writing files so that nobody finds half of one, and nothing that is not ours is lost.

A result carries a checksum of itself. Only a file whose checksum still holds is ever replaced, so a
file that somebody else wrote or has edited is safe under any name.
"""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from arm_core.errors import InputError

Place = str | Path

_BLANK = b"arm-learning checksum " + 16 * b"0"
_CHECKSUM = re.compile(rb"arm-learning checksum ([0-9a-f]{16})")
# No result of ours is larger, so a larger file need not be read.
_LARGEST_RESULT = 2**28


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place, and move them in only when all are complete.

    Links, pipes and devices are written through.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            with _writing(path):
                if path.exists() and not path.is_file():
                    path.write_bytes(_encoded(content))
                    continue
                target = Path(os.path.realpath(path))
                target.parent.mkdir(parents=True, exist_ok=True)
                draft = target.with_name(f".arm-learning-{os.getpid()}-{len(drafts)}.part")
                with draft.open("wb") as file:
                    drafts[target] = draft
                    file.write(_encoded(content))
                if target.exists():
                    shutil.copymode(target, draft)
        for target, draft in drafts.items():
            with _writing(target):
                draft.replace(target)
    finally:
        for leftover in drafts.values():
            leftover.unlink(missing_ok=True)


def write_results(contents: Mapping[Path, str | bytes]) -> None:
    """Write JSON objects, YAML, HTML, XML or pictures, in the place of earlier results at most."""
    refuse_to_replace_foreign(*contents)
    write_files({path: with_checksum(path, content) for path, content in contents.items()})


def with_checksum(path: Path, content: str | bytes) -> bytes:
    """The content, marked as ours in a way that the readers of such a file pass over."""
    data = _encoded(content).rstrip(b"\n")
    if path.suffix == ".json":
        data = data.removesuffix(b"}").rstrip() + b',\n  "written_by": "%s"\n}\n' % _BLANK
    else:
        data += (b"\n<!-- %s -->\n" if data.startswith(b"<") else b"\n# %s\n") % _BLANK
    before, _, after = data.rpartition(_BLANK)
    return before + _BLANK[:-16] + _digest(data) + after


def refuse_to_replace_foreign(*paths: Path) -> None:
    """Check, before the work starts, that each file is new, empty, or an unchanged result."""
    for path in paths:
        with _writing(path):
            if path.is_dir():
                raise InputError(f"{path}: a folder is in the way; choose another place")
            if _has_content(path) and not _is_ours(path):
                raise InputError(
                    f"{path}: arm-learning did not write it, or it was changed since, so it stays; "
                    "choose another place, or remove it first"
                )


def refuse_to_overwrite_recording(*paths: Place) -> None:
    """Check, before the work starts, that each is no bag and no file with content."""
    for path in map(Path, paths):
        with _writing(path):
            bag = any(any(path.glob(name)) for name in ("metadata.yaml", "*.mcap", "*.db3"))
            if _has_content(path) or (path.is_dir() and bag):
                raise InputError(
                    f"{path}: it exists, and no command overwrites a recording or another's file; "
                    "choose another name with --out, or remove it first"
                )


def yaml_text(content: Any, compact: bool = False) -> str:
    """YAML with the keys in their order. `compact` puts each innermost list on one line."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = (None, 100) if compact else (False, 2**16)
    yaml.dump(content, text)
    return text.getvalue()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it ({error.strerror}); choose another place"
        ) from error


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_ours(path: Path) -> bool:
    data = path.read_bytes() if path.stat().st_size < _LARGEST_RESULT else b""
    found = _CHECKSUM.search(data, max(0, len(data) - 64))
    return bool(found and found[1] == _digest(data[: found.start()] + _BLANK + data[found.end() :]))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[:16].encode()


def _encoded(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
