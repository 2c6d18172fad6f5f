"""Agents that come late, die and leave, as real processes on real DDS."""

import pytest
from consensus_data import TASK, motions, worst_error
from consensus_nodes import Agents

from ioc_agents.estimator import estimate
from ioc_agents.segments import make_segments

pytestmark = pytest.mark.ros


def assert_central(estimates, shown):
    assert worst_error(estimates, estimate(TASK, make_segments(TASK, shown)).weights) < 1e-6
    assert {e.status for e in estimates} == {"identified"}


def test_agents_reach_the_central_answer_as_one_joins_restarts_and_leaves(probe):
    shown = motions(6, noise=1e-3)
    agents = Agents(probe, 5)
    agents.start(0, shown[:4], hosted=4)
    assert_central(agents.finished(range(4), demonstrations=4), shown[:4])

    late = agents.start(4, shown[4:5])
    assert_central(agents.finished(range(5), demonstrations=5), shown[:5])

    agents.kill(late, 4)
    with_more_data = agents.start(4, shown[4:])
    assert_central(agents.finished(range(5), demonstrations=6), shown)

    agents.kill(with_more_data, 4)
    empty = agents.start(4)
    assert_central(agents.finished(range(5), demonstrations=6), shown)
    assert agents.latest[4].own_demonstrations == 0

    agents.kill(empty, 4)
    assert_central(agents.finished(range(4), demonstrations=6), shown)


@pytest.mark.parametrize(("protocol", "noise"), [("gossip", 0.0), ("standby", 1e-3)])
def test_the_rest_reach_the_central_answer_on_data_that_comes_after_one_left(
    probe, protocol, noise
):
    shown = motions(5, noise)
    agents = Agents(probe, 4, protocol=protocol)
    agents.start(0, shown[:2], hosted=2)
    leaver = agents.start(2, shown[2:3])
    agents.finished(range(3), demonstrations=3)
    agents.kill(leaver, 2)
    agents.start(3, shown[3:])
    assert_central(agents.finished([0, 1, 3], demonstrations=5), shown)
