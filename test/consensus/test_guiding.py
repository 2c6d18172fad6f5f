"""From the live joint states of a guided arm to the agents' demonstrations."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from consensus_data import PEOPLE, finish, guided

from arm_core.model.motion import Motion
from arm_core.task_file import make_task
from ioc_agents import guiding
from ioc_agents.agent import Agent
from ioc_agents.graph import make_graph
from ioc_agents.guiding import StateIntake
from ioc_agents.network import Network
from ioc_agents.people import find_demonstrations

ROUND = 6.0  # seconds of a demonstration, its way back and their rests


def state(seconds, names, position):
    stamp = SimpleNamespace(sec=int(seconds), nanosec=round(seconds % 1 * 1e9))
    return SimpleNamespace(header=SimpleNamespace(stamp=stamp), name=names, position=position)


def listener(hosted=(0, 1), task=PEOPLE):
    agents = {i: Agent(task, make_graph("ring", 2), i, "gossip") for i in hosted}
    return StateIntake(task, agents, 2, lambda message: message), agents


def play(intake, log, start=0.0, end=np.inf, stamped=True):
    """Cut after each second and a half."""
    since = log.time - log.time[0]
    for row in np.flatnonzero((start <= since) & (since < end)):
        stamp = log.time[row] * stamped
        intake.take(state(stamp, ["shoulder", "elbow"], log.position[row]), 1e9 + since[row])
        if row % round(1.5 / log.step) == 0:
            intake.poll(at_once=True)
    intake.poll(at_once=True)


def held(agents):
    return sorted(d.order for agent in agents.values() for d in agent.protocol.own.values())


@pytest.mark.parametrize("rate", [10, 1000])
def test_live_cuts_end_as_those_of_the_whole_recording(rate):
    log, (intake, agents) = guided(3, rate=rate), listener()
    play(intake, log)
    starts = [motion.time[0] for motion in find_demonstrations([log])]
    assert len(starts) == 6
    assert held(agents) == pytest.approx(starts, abs=0.15)
    assert [len(pair) for pair in intake.shown()] == [2, 2, 2]


def test_states_without_stamps_are_timed_by_their_arrival_and_that_is_reported_once():
    intake, agents = listener()
    play(intake, guided(2), stamped=False)
    assert len(held(agents)) == 4
    assert any("stamp" in note for note in intake.take_notes())
    assert not intake.take_notes() and intake.notes


@pytest.mark.parametrize("seconds", [ROUND + 3.9, ROUND + 6.9])
def test_the_last_is_dropped_with_its_way_back_whether_that_has_come_or_not(seconds):
    log, (intake, agents) = guided(3), listener()
    assert intake.drop_last() is None
    play(intake, log, end=seconds)
    assert intake.drop_last().motion.time[0] == pytest.approx(101 + ROUND, abs=0.3)
    play(intake, log, start=seconds)
    assert held(agents) == pytest.approx([101, 104, 113, 116], abs=0.3)


def test_of_unrelated_reaches_only_the_last_is_dropped_though_it_turns_back():
    poses = np.array([[0, 0], [0.9, 0.3], [0.2, 1.2], [-0.7, 0.4], [0.4, -0.8], [-0.5, -0.05]])
    share = np.clip(np.linspace(-0.5, 1.5, 150), 0, 1)[:, None]
    share = share**2 * (3 - 2 * share)
    position = np.vstack([a + share * (b - a) for a, b in pairwise(poses)])
    intake, agents = listener()
    play(intake, Motion(100 + np.arange(len(position)) / 50, position))
    assert intake.moves[-1].leads_back(intake.moves[-2])
    network = Network(PEOPLE, [], make_graph("ring", 2))
    network.agents = agents
    finish(network)
    assert intake.drop_last() is intake.moves[-1]
    assert len(held(agents)) == 4


def test_processes_that_started_apart_give_each_move_to_one_agent():
    log, (early, first), (late, second) = guided(4), listener([0]), listener([1])
    play(early, log)
    play(late, log, start=ROUND + 0.2)
    later = [order for order in held(first | second) if order > 100 + ROUND]
    assert held(second) and later == pytest.approx(101 + 3 * np.arange(2, 8), abs=0.3)


def test_a_clock_that_begins_again_and_a_long_log_lose_nothing(monkeypatch):
    monkeypatch.setattr(guiding, "LONGEST_LOG", 1500)
    intake, agents = listener()
    play(intake, guided(4))
    play(intake, guided(2, seed=1))
    assert np.diff(held(agents)) == pytest.approx([3] * 7 + [4] + [3] * 3, abs=0.4)


def test_joints_may_come_under_other_names_and_from_several_publishers():
    task = make_task({"robot": "two_link", "columns": {"joints": "left_{joint}"}})
    log, (intake, agents) = guided(2), listener(task=task)
    intake.take(state(99, ["finger", "left_elbow"], [0.0, 0.5]), 0)
    assert "no position for left_shoulder" in intake.complaint
    for seconds, (shoulder, elbow) in zip(log.time, log.position, strict=True):
        for names, position in (
            (["left_elbow"], [elbow]),
            (["finger", "left_shoulder"], [0, shoulder]),
        ):
            intake.take(state(seconds, names, position), seconds)
    intake.poll(at_once=True)
    assert len(held(agents)) == 4 and not intake.complaint
