"""The progress bar of work that may take long."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY = 1.0


def progress_bar(
    name: str, unit: str, total: int | None = None, over: Iterable[Any] | None = None
) -> Any:
    """A bar on standard error that shows after `DELAY` seconds, and only in a terminal."""
    scaled = total is not None
    return tqdm(over, name, total, False, unit=unit, unit_scale=scaled, delay=DELAY, disable=None)
