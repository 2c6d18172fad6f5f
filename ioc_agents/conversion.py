"""Between an agent's plain objects and its ROS messages."""

from array import array

import numpy as np

from arm_core.arrays import Array
from arm_learning import msg
from ioc_agents.agent import Agent
from ioc_agents.message import Content, Drop, Message


def to_consensus(message: Message) -> msg.Consensus:
    """The message as it travels."""
    return msg.Consensus(
        format=message.format,
        sender=message.sender,
        session=message.session,
        round=message.round,
        digest=message.content.digest,
        headers=array("Q", message.content.headers),
        inventory=array("Q", message.content.inventory),
        values=_floats(message.content.values),
        fingerprint=message.fingerprint,
    )


def from_consensus(sent: msg.Consensus) -> Message:
    """The message as agents read it."""
    content = Content(np.array(sent.values), sent.digest, sent.headers, sent.inventory)
    return Message(sent.sender, sent.session, sent.round, sent.fingerprint, content, sent.format)


def to_estimate(agent: Agent) -> msg.Estimate:
    """All that the agent has to report, but for the stamp and the missed ticks."""
    protocol = agent.protocol
    estimate, alone = protocol.estimate(), protocol.alone()
    shared_goal = estimate.goals is not None and not protocol.task.goal_per_motion
    return msg.Estimate(
        agent=agent.number,
        names=estimate.names,
        weights=_floats(estimate.weights),
        lower=_floats(estimate.intervals[:, 0]),
        upper=_floats(estimate.intervals[:, 1]),
        goals=_floats(estimate.goals) if shared_goal else [],
        status=estimate.status,
        reason=estimate.reason,
        alone_weights=_floats(alone.weights),
        alone_lower=_floats(alone.intervals[:, 0]),
        alone_upper=_floats(alone.intervals[:, 1]),
        alone_status=alone.status,
        alone_reason=alone.reason,
        demonstrations=protocol.demonstrations,
        own_demonstrations=len(protocol.own),
        settled=bool(protocol.settled),
        digest=protocol.digest,
        round=agent.round,
        bytes_sent=agent.bytes_sent,
        dropped_causes=[cause.value for cause in Drop],
        dropped_counts=[agent.dropped[cause] for cause in Drop],
    )


def _floats(values: Array | None) -> array:
    return array("d", np.asarray(values, dtype=float).tobytes())
