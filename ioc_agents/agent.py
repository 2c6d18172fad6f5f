"""An agent: a protocol, and the checks on what reaches it. Offline and live runs both use this."""

import hashlib
import secrets
from collections import Counter
from dataclasses import dataclass

import numpy as np

from arm_core.model.task import Task
from ioc_agents.graph import Graph
from ioc_agents.parameters import MEMORY
from ioc_agents.protocols import make_protocol
from ioc_agents.protocols.base import Content, Drop

FORMAT = 1
HEADER_BYTES = 72  # of a serialised message with empty arrays


@dataclass(frozen=True, eq=False)
class Message:
    """One agent's word to all its neighbours in one round: msg/Consensus.msg, without ROS.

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


class Agent:
    """Call `receive` with each neighbour's message, and `step` once a round.

    Attributes:
        protocol: Takes the agent's demonstrations and gives its estimates.
        dropped: How many messages were not used, by cause.
    """

    def __init__(
        self,
        task: Task,
        graph: Graph,
        number: int,
        protocol: str,
        memory: int = MEMORY,
        group: int | None = None,
    ) -> None:
        self.number = number
        self.neighbours = graph.neighbours[number]
        self.protocol = make_protocol(protocol, task, graph, number, memory, group)
        kind = type(self.protocol).__name__
        common = f"{task.fingerprint} {graph.fingerprint} {kind} {memory} {group}"
        self.fingerprint = hashlib.sha256(common.encode()).hexdigest()[:16]
        self.session = secrets.randbits(64)
        self.round = 0
        self.bytes_sent = 0
        self.dropped: Counter[Drop] = Counter()
        self._newest: dict[int, tuple[int, int]] = {}

    def receive(self, message: Message) -> Drop | None:
        """Take in a message, or count it as dropped and return the cause."""
        drop = self._check(message) or self.protocol.receive(message.sender, message.content)
        if drop:
            self.dropped[drop] += 1
        else:
            self._newest[message.sender] = message.session, message.round
        return drop

    def step(self) -> Message:
        """Do one round's work, and return the message for all neighbours."""
        self.round += 1
        content = self.protocol.step()
        message = Message(self.number, self.session, self.round, self.fingerprint, content)
        self.bytes_sent += message.size * len(self.neighbours)
        return message

    def _check(self, message: Message) -> Drop | None:
        if message.format != FORMAT:
            return Drop.OTHER_FORMAT
        if message.fingerprint != self.fingerprint:
            return Drop.OTHER_TASK
        if message.sender not in self.neighbours:
            return Drop.NOT_A_NEIGHBOUR
        session, newest_round = self._newest.get(message.sender, (None, 0))
        if message.session == session and message.round <= newest_round:
            return Drop.OLD_VERSION
        if not np.isfinite(message.content.values).all():
            return Drop.NOT_FINITE
        return None
