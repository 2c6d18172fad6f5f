"""Checks on the YAML that users type, shared by task files and hardware profiles."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from arm_core.arrays import Array
from arm_core.errors import InputError, UnknownNameError

MAX_TEXT_BYTES = 16 * 2**20


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def read_bytes(path: Path) -> bytes:
    """Read a task, profile or robot description of at most `MAX_TEXT_BYTES`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file ({error.strerror}); check the path") from error
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"the file is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
    return content


class _Constructor(SafeConstructor):
    """No entry of ours is a date, so what looks like one stays text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(text: str | bytes) -> Any:
    """Parse YAML 1.2, in which 1e-3 is a number and a repeated key is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        if (root := yaml.compose(text)) is None:
            return None
        if _expanded_size(root, {}) > MAX_TEXT_BYTES:
            raise InputError(
                f"its aliases (`*name`) repeat to over {MAX_TEXT_BYTES >> 20} MiB; write it plainly"
            )
        return yaml.constructor.construct_document(root)
    except (YAMLError, RecursionError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"not valid YAML: {' '.join(str(error).split())}. "
            "Look there for a tab, a no-break space, or a missing colon or bracket"
        ) from error


def _expanded_size(node: Any, known: dict[int, int]) -> int:
    """The characters that a node would take without aliases."""
    if isinstance(node, tuple):
        return sum(_expanded_size(part, known) for part in node)
    if isinstance(node.value, str):
        return len(node.value) + 1
    if id(node) not in known:
        known[id(node)] = 1 + _expanded_size(tuple(node.value), known)
    return known[id(node)]


def mapping(value: Any, valid: Collection[str], required: Collection[str] = ()) -> dict[str, Any]:
    """Return `value` with lower-case keys and without the keys that were left empty."""
    if not isinstance(value, dict):
        raise InputError(f"expected `key: value` entries, with keys from: {', '.join(valid)}")
    entries = {str(key).strip().lower(): entry for key, entry in value.items()}
    if len(entries) < len(value):
        raise InputError("a key stands twice, in different letter case; keep one")
    for key in entries:
        if key not in valid:
            raise UnknownNameError("key", key, valid)
    for key in required:
        if entries.get(key) is None:
            raise InputError(f"'{key}' is missing; add it")
    return {key: entry for key, entry in entries.items() if entry is not None}


def choice(value: Any, kind: str, valid: Collection[str]) -> str:
    """Return the member of `valid` that `value` names, in any letter case."""
    for name in valid:
        if name.lower() == str(value).strip().lower():
            return name
    raise UnknownNameError(kind, value, valid)


def flag(value: Any) -> bool:
    """Read true or false, or yes or no."""
    return choice(value, "answer", ("true", "false", "yes", "no")) in ("true", "yes")


def number(value: Any) -> float:
    """Read one finite number."""
    if isinstance(value, (list, dict)):
        raise InputError("expected one number, not a list")
    try:
        result = np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = np.nan
    if not np.isfinite(result):
        raise InputError(f"{value!r} is not a finite number; write it like 1.5 or 2e-3")
    return result


def bounded(value: Any, low: float, high: float) -> float:
    """Read a number from `low` to `high`."""
    if not low <= (result := number(value)) <= high:
        raise InputError(f"{result:g} is out of range; give a value from {low:g} to {high:g}")
    return result


def vector(value: Any, labels: Collection[str], broadcast: bool = False) -> Array:
    """Read one number for each label. With `broadcast`, one number may stand for all."""
    if not isinstance(value, (list, tuple, np.ndarray)):
        value = [value] * (len(labels) if broadcast else 1)
    if len(value) != len(labels):
        raise InputError(
            f"has {len(value)} values but needs {len(labels)}, one each for: {', '.join(labels)}"
        )
    return np.array([number(entry) for entry in value])
