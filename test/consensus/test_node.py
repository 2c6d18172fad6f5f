"""The agent node on real DDS."""

import json
import signal
from dataclasses import replace

import numpy as np
import pytest
from consensus_data import CONTENT, TASK, WEIGHTS, motions, worst_error
from consensus_nodes import Agents, tracking_messages

from arm_core import topics
from arm_core.model.motion import Motion
from arm_core.optimal.planner import plan
from arm_learning.experiments import ioc
from ioc_agents.agent import Agent
from ioc_agents.estimator import estimate
from ioc_agents.graph import make_graph
from ioc_agents.segments import make_segments

pytestmark = pytest.mark.ros


def tracking_publisher(probe, subscribers):
    from arm_learning.msg import Tracking

    from arm_core.ros import qos

    publisher = probe.node.create_publisher(Tracking, topics.TRACKING, qos.LOSSLESS)
    probe.until(lambda: publisher.get_subscription_count() == subscribers)
    return publisher


def test_live_agents_share_out_demonstrations_and_reach_the_central_answer(probe):
    shown = motions(7, noise=1e-3)
    agents = Agents(probe, 5)
    processes = [agents.start(0, hosted=4), agents.start(4)]
    publisher = tracking_publisher(probe, subscribers=2)
    for message in tracking_messages(shown):
        publisher.publish(message)

    final = agents.finished(range(5), demonstrations=7)
    central = estimate(TASK, make_segments(TASK, shown))
    assert worst_error(final, central.weights) < 1e-6
    assert [e.own_demonstrations for e in final] == [2, 2, 1, 1, 1]
    assert {(e.status, e.missed_ticks) for e in final} == {("identified", 0)}
    alone = estimate(TASK, make_segments(TASK, shown[4:5]))
    np.testing.assert_allclose(final[4].alone_weights, alone.weights, rtol=1e-3)

    def listeners(agent):
        found = probe.node.get_subscriptions_info_by_topic(
            f"/{probe.namespace}/{topics.consensus(agent)}"
        )
        return {listener.node_name for listener in found}

    ring = [{f"agent_{(i - 1) % 5}", f"agent_{(i + 1) % 5}"} for i in range(5)]
    probe.until(lambda: [listeners(agent) for agent in range(5)] == ring)

    before = agents.latest[4].round
    probe.observe(2.0)
    assert agents.latest[4].round - before < 10, "a settled agent idles"
    for process in processes:
        process.send_signal(signal.SIGINT)
    assert [process.wait(30) for process in processes] == [0, 0], probe.outputs()


# An agent whose first round holds the interpreter until the file `go` appears.
BUSY_AGENT = """
import pathlib, sys
from ioc_agents import agent, node

def step(self, step=agent.Agent.step):
    pathlib.Path("busy").touch()
    while not pathlib.Path("go").exists():
        [sum(range(10_000)) for _ in range(500)]
    return step(self)

agent.Agent.step = step
sys.exit(node.main())
"""


def test_ticks_wait_while_an_agent_is_busy_and_gaps_are_counted(probe):
    """More ticks pile up than DDS holds at both ends. Three of them were never sent."""
    from rclpy.duration import Duration

    agents = Agents(probe, 1)
    python, _, _, *arguments = agents.command(0)
    probe.start(python, "-c", BUSY_AGENT, *arguments)
    publisher = tracking_publisher(probe, subscribers=1)
    probe.until((probe.folder / "busy").exists)
    for message in tracking_messages(motions(2), between=6000):
        if message.tick not in (1000, 1001, 1002):
            publisher.publish(message)
        if message.tick % 2000 == 1999:
            assert publisher.wait_for_all_acked(Duration(seconds=60))
            probe.observe(0.5)  # no arm sends its ticks all at once
    (probe.folder / "go").touch()
    (final,) = agents.finished([0], demonstrations=2)
    assert final.missed_ticks == 3
    assert worst_error([final], WEIGHTS) < 1e-6


@pytest.mark.parametrize("protocol", ["projection", "least_squares"])
def test_the_papers_protocols_converge_over_topics(probe, protocol):
    whole = plan(TASK.with_weights(WEIGHTS), ioc.START, ioc.DURATION).motion
    channels = (whole.time, whole.position, whole.velocity, whole.effort)
    pieces = [Motion(*(x[first : first + 4] for x in channels)) for first in ioc.FIRST_STEPS]
    agents = Agents(probe, 5, protocol=protocol)
    agents.start(0, pieces[:3], hosted=3)
    agents.start(3, pieces[3:], hosted=2)

    def done():
        estimates = list(agents.latest.values())
        return (
            len(estimates) == 5 and all(e.status == "identified" for e in estimates) and estimates
        )

    final = probe.until(done, 120)
    assert worst_error(final, WEIGHTS) < 1e-6
    assert {e.alone_status for e in final} == {"unidentifiable"}


def test_bad_messages_are_dropped_and_counted(probe):
    from arm_learning.msg import Consensus

    from ioc_agents.node import to_consensus

    shown = motions(2, noise=1e-3)
    agents = Agents(probe, 2)
    agents.start(0, shown[:1])
    neighbour = Agent(TASK, make_graph("ring", 2), 1, "gossip")
    neighbour.protocol.add(7, make_segments(TASK, shown[1:]), live=False)
    good, empty = neighbour.step(), neighbour.step()
    values = good.content.values
    later = replace(good, round=9)
    (before,) = agents.finished([0], demonstrations=1)

    publisher = probe.publisher(Consensus, topics.consensus(1))

    def dropped():
        return dict(zip(before.dropped_causes, agents.latest[0].dropped_counts, strict=True))

    # The first copy that arrives is taken, and the others are old.
    probe.until(lambda: publisher.publish(to_consensus(empty)) or dropped()["old_version"])
    for message in [
        good,
        replace(later, content=replace(good.content, values=values * np.nan)),
        replace(later, content=replace(good.content, values=values[:-1])),
        replace(later, fingerprint="another task"),
        replace(later, format=0),
        replace(later, sender=5),
    ]:
        publisher.publish(to_consensus(message))
    probe.until(lambda: all(dropped().values()))
    assert [count for cause, count in dropped().items() if cause != "old_version"] == [1] * 5
    assert agents.latest[0].weights == before.weights
    assert "not_finite" in probe.outputs()

    publisher.publish(to_consensus(later))
    probe.until(lambda: agents.latest[0].demonstrations == 2)


def test_a_task_may_come_as_text(probe):
    agents = Agents(probe, 1)
    settings = {"/**": {"ros__parameters": {"task_text": json.dumps(CONTENT)}}}
    (probe.folder / "text.yaml").write_text(json.dumps(settings))
    del agents.common["task"]
    probe.start(*agents.command(0, motions(1)), "--params-file", "text.yaml")
    assert worst_error(agents.finished([0], demonstrations=1), WEIGHTS) < 1e-8


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [({"hosted": 3}, "there is no agent 2"), ({"recording": "absent*.csv"}, "absent*.csv")],
)
def test_bad_parameters_are_refused(probe, parameters, complaint):
    process = Agents(probe, 2).start(0, **parameters)
    assert process.wait(60) == 2
    assert complaint in process.output()
    assert "Traceback" not in process.output()
