"""Agents that learn from people, against the central estimator, in a simulated network."""

from functools import cache

import numpy as np
import pytest
from consensus_data import PEOPLE, finish, guided
from hypothesis import given, settings
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.model.primitive import basis
from ioc_agents import people
from ioc_agents.agent import Agent
from ioc_agents.graph import connect, make_graph
from ioc_agents.network import Network, run_network
from ioc_agents.protocols.base import Content, Drop

RING = make_graph("ring", 4)
ALL = tuple(range(10))


@cache
def shown():
    """Five demonstrations, of which one takes another route, and their ways back."""
    found = people.find_demonstrations([guided(5, fumbled=[3])])
    assert len(found) == 10
    return [people.prepare(motion, order) for order, motion in enumerate(found)]


@cache
def central(which=ALL, group=None):
    return people.fit(PEOPLE.arm, [shown()[index] for index in which], group)


def assert_central(fits, which=ALL, group=None):
    wanted = central(tuple(which), group)
    for fit in fits:
        assert (fit.groups, fit.used) == (wanted.groups, wanted.used)
        for name in ("mean", "weights", "scales"):
            found, right = getattr(fit.primitive, name), getattr(wanted.primitive, name)
            assert np.abs(found - right).max() <= 1e-9 * np.abs(right).max()
            assert np.array_equal(found, getattr(fits[0].primitive, name))
        assert fit.score.error == pytest.approx(wanted.score.error, rel=1e-9)


def start_anew(network, number, holding, protocol="gossip"):
    network.agents[number] = agent = Agent(PEOPLE, RING, number, protocol)
    for index in holding:
        agent.protocol.add(index, shown()[index], live=False)


@settings(max_examples=3)
@given(st.lists(st.integers(0, 99), max_size=11), st.sampled_from([0, 0.3]))
def test_any_graph_reaches_the_central_answer(parents, loss):
    tree = [(child + 1, parent % (child + 1)) for child, parent in enumerate(parents)]
    graph = connect(len(parents) + 1, [*tree, (0, len(parents))])
    assert_central(finish(Network(PEOPLE, shown(), graph, loss=loss)))


def test_a_group_can_be_chosen_and_bad_choices_are_refused():
    assert_central(run_network(PEOPLE, shown(), RING, group=3).estimates, group=3)
    with pytest.raises(InputError, match="there is no group 9"):
        run_network(PEOPLE, shown(), RING, group=9)
    with pytest.raises(InputError, match="no demonstration"):
        run_network(PEOPLE, [], RING)
    with pytest.raises(InputError, match="use gossip or standby"):
        run_network(PEOPLE, shown(), RING, "projection")


def test_no_demonstration_is_in_any_message_however_many_an_agent_holds():
    """Each adds a few numbers, far too few to draw it; and no sum is any one's path."""

    def sent(count):
        network, said = Network(PEOPLE, shown()[:count], make_graph("ring", 1)), []
        while not network.finished:
            said.append(network.agents[0].step().content.values)
        return np.concatenate(said)

    few, many = sent(4), sent(6)
    assert (len(many) - len(few)) / 2 < basis(np.zeros(1)).size * PEOPLE.arm.dof
    for demonstration in shown()[:6]:
        inside = demonstration.curve()[20:-20].ravel()
        assert np.isin(inside.round(9), many.round(9)).mean() < 0.01


@pytest.mark.parametrize("rounds", [1, 8, 60])
def test_an_agent_restarted_with_other_data_counts_each_once(rounds):
    network = Network(PEOPLE, shown()[:8], RING, loss=0.3)
    for _ in range(rounds):
        network.step()
    start_anew(network, 1, [1, 5, 2, 8, 9])  # its own, one of a neighbour's, and two new ones
    assert_central(finish(network))
    assert network.agents[1].protocol.demonstrations == 10


def test_what_an_agent_had_contributed_stays_when_it_leaves_or_restarts_empty():
    finish(network := Network(PEOPLE, shown(), RING))
    del network.agents[2]
    start_anew(network, 1, [])
    start_anew(network, 0, [0, 4, 8])
    assert_central(finish(network))


@pytest.mark.parametrize("protocol", ["gossip", "standby"])
def test_data_that_comes_after_an_agent_left(protocol):
    """Nobody can align its demonstrations anew, unless they were shared. They count on return."""
    finish(network := Network(PEOPLE, shown()[:8], RING, protocol))
    away = network.agents.pop(3)
    for index in (8, 9):
        network.agents[1].protocol.add(index, shown()[index], live=True)
    gone = {3, 7} if protocol == "gossip" else set()
    assert_central(finish(network), sorted(set(ALL) - gone))
    assert {agent.protocol.lost for agent in network.agents.values()} == {len(gone)}
    network.agents[3] = away
    assert_central(finish(network))


@pytest.mark.parametrize("protocol", ["gossip", "standby"])
def test_a_demonstration_can_be_taken_back(protocol):
    finish(network := Network(PEOPLE, shown(), RING, protocol))
    network.agents[0].protocol.remove(4)
    assert_central(finish(network), sorted(set(ALL) - {4}))


@pytest.mark.parametrize("protocol", ["gossip", "standby"])
def test_an_entry_of_the_wrong_size_is_dropped(protocol):
    agent = Agent(PEOPLE, RING, 0, protocol)
    bad = Content(np.ones(3), headers=[256, 1, 1, 0, 3])
    assert agent.protocol.receive(1, bad) == Drop.WRONG_SIZE
