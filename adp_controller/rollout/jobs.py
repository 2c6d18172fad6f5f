"""Long computations cut into slices, so that they can run between ticks without a thread."""

from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")
Job = Generator[None, None, Result]


def advance(job: Job[Result]) -> Result | None:
    """Run one slice, and return the result if that was the last."""
    try:
        return next(job)
    except StopIteration as stop:
        result: Result = stop.value
        return result


def finish(job: Job[Result]) -> Result:
    """Run every slice."""
    while (result := advance(job)) is None:
        pass
    return result
