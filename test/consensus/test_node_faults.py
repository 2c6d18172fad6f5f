"""Agents that come late, die and leave, as real processes on real DDS."""

import numpy as np
import pytest
from consensus_data import PEOPLE, TASK, guided, motions, worst_error
from consensus_nodes import Agents

import arm_learning as al
from ioc_agents.estimator import estimate
from ioc_agents.people import find_demonstrations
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


def test_agents_learn_from_people_as_one_restarts_with_more_and_then_empty(probe):
    shown = find_demonstrations([guided(6)])[::2]
    agents = Agents(probe, 3)
    (probe.folder / "task.yaml").write_text("robot: two_link\n")
    agents.start(0, shown[:4], hosted=2)
    last = agents.start(2, shown[4:5])
    agents.finished(range(3), demonstrations=5)
    central = None
    for holding in (shown[4:], None):
        agents.kill(last, 2)
        last = agents.start(2, holding)
        final = agents.finished(range(3), demonstrations=6)
        files = sorted(probe.folder.glob("process[02]_*.csv"))
        central = central or al.learn(PEOPLE, files).fit
        weights = central.primitive.weights
        assert max(np.abs(e.weights - weights).max() for e in final) < 1e-9 * weights.max()
        assert {e.status for e in final} == {"learned"}
        assert f"6 demonstrations: held-out error {central.score.error:.4f} rad" in final[2].reason
    assert final[2].alone_reason.startswith(f"No data yet: listening on /{probe.namespace}/joint_")
