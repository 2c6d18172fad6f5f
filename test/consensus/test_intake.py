"""From serialised ticks to the agents' demonstrations."""

import gc
import sys
import tracemalloc
from functools import partial

import pytest
from consensus_data import TASK, motions
from consensus_nodes import tracking_messages

from ioc_agents.agent import Agent
from ioc_agents.graph import make_graph
from ioc_agents.intake import LiveIntake

pytestmark = pytest.mark.ros


@pytest.fixture
def wire():
    """Functions that serialise ticks and read them back."""
    serialization = pytest.importorskip("rclpy.serialization")
    from arm_learning.msg import Tracking

    read = partial(serialization.deserialize_message, message_type=Tracking)
    return serialization.serialize_message, read


def test_an_agent_decodes_only_its_own_demonstrations(wire):
    write, read = wire
    agent, decoded = Agent(TASK, make_graph("ring", 3), 1, "gossip"), []

    def spy(tick):
        decoded.append(read(tick))
        return decoded[-1]

    intake = LiveIntake(TASK, {1: agent}, 3, spy)
    for message in tracking_messages(motions(6)):
        intake.take(write(message))
    assert {message.demonstration for message in decoded} == {2, 5}
    assert [[s.length for s in own] for own in agent.protocol.own.values()] == [[60], [60]]


def test_what_was_repaired_is_reported(wire):
    write, read = wire
    intake = LiveIntake(TASK, {0: Agent(TASK, make_graph("ring", 1), 0, "gossip")}, 1, read)
    for message in tracking_messages(motions(1)):
        if message.tick != 30:
            intake.take(write(message))
    assert intake.take_notes() and not intake.take_notes()


@pytest.mark.parametrize("protocol", ["gossip", "standby", "projection"])
def test_memory_stops_growing_as_demonstrations_go_on(wire, protocol):
    write, read = wire
    agent = Agent(TASK, make_graph("ring", 1), 0, protocol, memory=2)
    intake, held = LiveIntake(TASK, {0: agent}, 1, read), []
    ticks = [write(message) for message in tracking_messages(motions(2) * 20)]
    tracemalloc.start()
    for tick in ticks:
        if intake.take(tick):
            agent.step()
            agent.step()
            if len(held) % 20 == 19:  # Python's own caches fill at random
                gc.collect()
                sys._clear_type_cache()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(held) == 40
    assert agent.protocol.demonstrations == len(agent.protocol.own) == 2
    assert held[-1] - held[19] < 20 * 2000  # a demonstration takes over 10,000 bytes
