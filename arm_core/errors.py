"""Errors that users can act on. The commands print them without a traceback."""

import difflib
from collections.abc import Iterable


class ArmLearningError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_status = 1


class InputError(ArmLearningError):
    """Bad input. The message names the file, the place and the cure."""

    exit_status = 2


class UnknownNameError(InputError):
    """A name that is not among the valid ones, which the message lists."""

    def __init__(self, kind: str, name: object, valid: Iterable[str]) -> None:
        self.name = name
        self.valid = list(valid)
        close = difflib.get_close_matches(str(name), self.valid, n=1)
        hint = f" Did you mean '{close[0]}'?" if close else ""
        super().__init__(f"unknown {kind} '{name}'.{hint} Choose from: {', '.join(self.valid)}")
