"""The shared table, with made-up entries."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ioc_agents.graph import make_graph
from ioc_agents.protocols.base import Content, Drop
from ioc_agents.protocols.ledger import Ledger

GRAPH = make_graph("ring", 5)


def ledger(agent, memory=3):
    return Ledger(GRAPH.neighbours[agent], memory, lambda entry: len(entry.values) == 2)


def exchange(ledgers, random, loss):
    for sender, content in enumerate([each.speak() for each in ledgers]):
        for neighbour in GRAPH.neighbours[sender]:
            if random.random() >= loss:
                ledgers[neighbour].receive(sender, content)


def table(each):
    return {key: (e.version, e.owner, *e.values) for key, e in each.entries.items()}


ACTIONS = st.tuples(st.sampled_from(["write", "restart", "talk"]), *[st.integers(0, 4)] * 2)


@given(st.lists(ACTIONS, max_size=60), st.booleans(), st.integers(0, 1000))
def test_copies_end_equal_whatever_is_lost_or_restarted(actions, live, seed):
    random, ledgers = np.random.default_rng(seed), [ledger(agent) for agent in range(5)]
    for action, agent, key in actions:
        if action == "restart":
            ledgers[agent] = ledger(agent)
        elif action == "talk":
            exchange(ledgers, random, loss=0.5)
        elif key in ledgers[agent].entries:
            ledgers[agent].renew(key, random.random(2))
        else:
            ledgers[agent].add(key, agent, live, random.random(2))
    for loss in [0.3] * 20 + [0.0] * 15:
        exchange(ledgers, random, loss)
    assert all(table(each) == table(ledgers[0]) for each in ledgers)
    assert all(each.in_step and each.digest == ledgers[0].digest for each in ledgers)


def test_only_what_a_neighbour_lacks_is_sent():
    ledgers, random = [ledger(agent) for agent in range(5)], np.random.default_rng(0)
    ledgers[0].add(1, 0, False, np.ones(2))
    for _ in range(10):
        exchange(ledgers, random, loss=0)
    ledgers[0].add(2, 0, False, np.zeros(2))
    assert ledgers[0].speak().values.tolist() == [0, 0]
    quiet = ledgers[3].speak()
    assert not (len(quiet.values) or quiet.headers or quiet.inventory)


def test_each_owner_keeps_its_newest_live_entries():
    own = ledger(0)
    own.add(99, 0, False, np.ones(2))
    own.add(98, 1, True, np.ones(2))
    for key in range(10):
        own.add(key, 0, True, np.ones(2))
    assert set(own.entries) == {99, 98, 7, 8, 9}


def test_old_versions_and_wrong_sizes_change_nothing():
    writer, reader = ledger(0), ledger(1)
    writer.add(1, 0, False, np.ones(2))
    old = writer.speak()
    writer.renew(1, np.zeros(2))
    assert reader.receive(0, writer.speak()) is None
    assert reader.receive(0, old) == Drop.OLD_VERSION
    for bad in (
        Content(np.ones(3), headers=[2, 1, 0, 0, 3]),
        Content(np.ones(3), headers=[2, 1, 0, 0, 2]),
        Content(np.ones(2), headers=[2, 1, 0, 0, 2, 7]),
        Content(inventory=[1]),
    ):
        assert reader.receive(0, bad) == Drop.WRONG_SIZE
    assert table(reader) == table(writer)
