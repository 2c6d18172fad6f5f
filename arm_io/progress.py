"""The progress bar of long reads."""

from typing import Any

from tqdm import tqdm

DELAY = 0.5


def progress_bar(name: str, total: int, unit: str) -> Any:
    """A bar on standard error that shows after `DELAY` seconds, and only in a terminal."""
    return tqdm(
        desc=name, total=total, unit=unit, unit_scale=True, delay=DELAY, leave=False, disable=None
    )
