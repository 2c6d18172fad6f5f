"""What agents say to each other: msg/Consensus.msg, without ROS."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from arm_core.arrays import Array

FORMAT = 1
HEADER_BYTES = 72  # of a serialised message with empty arrays


class Drop(Enum):
    """Why a message, or an entry in it, was not used."""

    OTHER_FORMAT = "other_format"
    OTHER_TASK = "other_task"
    NOT_A_NEIGHBOUR = "not_a_neighbour"
    OLD_VERSION = "old_version"
    WRONG_SIZE = "wrong_size"
    NOT_FINITE = "not_finite"


@dataclass(frozen=True, eq=False)
class Content:
    """The part of a message that belongs to the protocol."""

    values: Array = field(default_factory=lambda: np.empty(0))
    digest: int = 0
    headers: Sequence[int] = ()
    inventory: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Message:
    """One agent's word to all its neighbours in one round.

    Attributes:
        session: Drawn anew each time the sender starts, since its rounds then count from 1 again.
        fingerprint: A digest of all that the agents must have in common.
    """

    sender: int
    session: int
    round: int
    fingerprint: str
    content: Content
    format: int = FORMAT

    @property
    def size(self) -> int:
        """Bytes when serialised, to within padding."""
        content = self.content
        numbers = len(content.values) + len(content.headers) + len(content.inventory)
        return HEADER_BYTES + 8 * numbers
