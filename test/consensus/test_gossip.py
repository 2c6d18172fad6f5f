"""The default protocol against the central estimator, in a simulated network."""

from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
from consensus_data import (
    CONTENT,
    TASK,
    WEIGHTS,
    finish,
    motions,
    segments,
    short_segments,
    worst_error,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from arm_core.task_file import make_task
from ioc_agents.agent import Agent
from ioc_agents.estimator import estimate
from ioc_agents.graph import SHAPES, connect, make_graph
from ioc_agents.network import Network, run_network
from ioc_agents.parameters import PROTOCOL_NAMES
from ioc_agents.protocols import PROTOCOLS
from ioc_agents.segments import make_segments, pack_segments, unpack_segments

RING = make_graph("ring", 5)


@cache
def noisy(positions_only=False):
    """Six noisy segments, and the central answer."""
    pieces = segments(6, 1e-3, positions_only)
    return pieces, estimate(TASK, pieces)


def test_the_parameter_offers_every_protocol():
    assert tuple(PROTOCOLS) == PROTOCOL_NAMES


@pytest.mark.parametrize("shape", SHAPES)
def test_exact_data_is_agreed_within_the_diameter(shape):
    graph = make_graph(shape, 10)
    network = Network(TASK, short_segments(10), graph)
    assert {e.status for e in network.estimates()} == {"unidentifiable"}
    for _ in range(graph.diameter):
        network.step()
    estimates = network.estimates()
    assert all(np.array_equal(e.weights, estimates[0].weights) for e in estimates)
    assert worst_error(estimates, WEIGHTS) < 1e-9
    assert {e.status for e in estimates} == {"identified"}


@settings(max_examples=8)
@given(st.lists(st.integers(0, 99), max_size=8), st.sampled_from([0, 0.3]), st.booleans())
def test_any_graph_reaches_the_central_answer_on_noisy_data(parents, loss, positions_only):
    tree = [(child + 1, parent % (child + 1)) for child, parent in enumerate(parents)]
    graph = connect(len(parents) + 1, [*tree, (0, len(parents))])
    pieces, central = noisy(positions_only)
    estimates = finish(Network(TASK, pieces, graph, loss=loss))
    assert worst_error(estimates, central.weights) < 1e-6
    np.testing.assert_allclose(estimates[-1].intervals, central.intervals, rtol=1e-5)


def test_a_run_reports_its_history_owners_and_lone_answers(monkeypatch):
    monkeypatch.delattr("ioc_agents.protocols.base.estimate")  # no agent fits a second time
    pieces, central = noisy()
    run = run_network(TASK, pieces, make_graph("star", 7))
    assert run.owners == [0, 1, 2, 3, 4, 5]
    assert run.history.shape == (len(run.history_rounds), 7, 5)
    assert (run.history_rounds[0], run.history_rounds[-1]) == (0, run.rounds)
    np.testing.assert_allclose(run.history[-1, 6], central.weights, rtol=1e-6)
    for near, piece in zip(run.alone, pieces, strict=False):
        fitted = estimate(TASK, [piece])
        assert near.status == fitted.status
        assert np.all(
            np.abs(near.weights - fitted.weights) <= 0.05 * np.diff(fitted.intervals)[:, 0]
        )
    assert run.alone[6].status == "unidentifiable"


@pytest.mark.parametrize("reference", [{"goal": "unknown"}, {"goals": "unknown"}])
def test_agents_learn_goals_as_the_central_estimator_does(reference):
    task = make_task({**CONTENT, "reference": reference})
    pieces = make_segments(task, motions(3, 1e-4))
    central, (first, *_) = estimate(task, pieces), finish(Network(task, pieces, RING))
    assert worst_error([first], central.weights) < 1e-6
    np.testing.assert_allclose(first.goals, central.goals, atol=1e-6)


def test_an_uncertain_model_is_shared_like_the_weights_through_loss_and_a_restart():
    task, pieces = TASK.with_entries(model_uncertainty=None), segments(4, 1e-3)
    central, network = estimate(task, pieces), Network(task, pieces, RING, loss=0.3)
    for _ in range(20):
        network.step()
    network.agents[1] = Agent(task, RING, 1, "gossip")
    network.agents[1].protocol.add(1, pieces[1:2], live=False)
    estimates = finish(network)
    assert len(central.point) > len(WEIGHTS)
    assert all(np.array_equal(each.point, estimates[0].point) for each in estimates)
    assert {each.status for each in estimates} == {central.status}
    assert worst_error(estimates, central.weights) < 1e-6
    np.testing.assert_allclose(estimates[0].intervals, central.intervals, rtol=1e-3)


def test_agents_settle_on_data_that_no_cost_explains():
    sway = 0.3 * np.sin(np.outer(motions(1)[0].time, [7, 11]))
    made = [replace(m, position=m.position + sway) for m in motions(3, 1e-3, positions_only=True)]
    estimates = finish(Network(TASK, make_segments(TASK, made), RING))
    assert "identified" not in {e.status for e in estimates}


def test_agents_never_hold_the_tasks_weights():
    agent = Agent(TASK.with_weights(WEIGHTS), RING, 0, "gossip")
    assert all(term.weight is None for term in agent.protocol.task.cost.terms)
    assert agent.fingerprint == Agent(TASK, RING, 1, "gossip").fingerprint


@pytest.mark.parametrize("rounds", [2, 7, 40])
@pytest.mark.parametrize("protocol", ["gossip", "standby"])
def test_an_agent_restarted_with_its_data_counts_it_once(protocol, rounds):
    pieces, central = noisy()
    network = Network(TASK, pieces[:5], RING, protocol)
    for _ in range(rounds):
        network.step()
    network.agents[1] = restarted = Agent(TASK, RING, 1, protocol)
    restarted.protocol.add(1, pieces[1:2], live=False)
    restarted.protocol.add(5, pieces[5:], live=False)
    assert worst_error(finish(network), central.weights) < 1e-6
    assert restarted.protocol.demonstrations == 6


def test_an_agent_restarted_empty_gets_back_what_it_had_contributed():
    pieces, central = noisy()
    finish(network := Network(TASK, pieces, RING))
    network.agents[1] = Agent(TASK, RING, 1, "gossip")
    assert worst_error(finish(network), central.weights) < 1e-6


def leave_then_grow(protocol, pieces, rounds):
    """Agent 1 leaves after so many rounds, and then the data grows by half."""
    network = Network(TASK, pieces[:4], RING, protocol)
    for _ in range(rounds):
        network.step()
    del network.agents[1]
    for key in (4, 5):
        network.agents[4].protocol.add(key, [pieces[key]], live=False)
    return finish(network)


@pytest.mark.parametrize("positions_only", [False, True])
def test_a_departed_agents_summary_stays_good_as_the_answer_moves(positions_only):
    pieces, central = noisy(positions_only)
    first, *_ = leave_then_grow("gossip", pieces, rounds=40)
    widths = np.diff(central.intervals)[:, 0]
    assert np.all(np.abs(first.weights - central.weights) <= 0.02 * widths)
    np.testing.assert_allclose(np.diff(first.intervals)[:, 0], widths, rtol=0.05)


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_a_departed_agents_summary_from_far_off_is_discounted(noise):
    """Three steps tell next to nothing, so their summary is made at an arbitrary point."""
    pieces = segments(4, noise)
    finish(network := Network(TASK, [pieces[0].piece(0, 3)], RING))
    del network.agents[0]
    for key in (1, 2, 3):
        network.agents[key].protocol.add(key, [pieces[key]], live=False)
    first, *_ = finish(network)
    assert first.status == "identified"
    assert worst_error([first], estimate(TASK, pieces[1:]).weights) < 1e-5


@pytest.mark.parametrize("rounds", [1, 6, 40])
def test_standby_reaches_the_central_answer_whenever_an_agent_leaves(rounds):
    pieces, central = noisy(positions_only=True)
    assert worst_error(leave_then_grow("standby", pieces, rounds), central.weights) < 1e-6


def test_segments_survive_packing():
    originals = [*segments(1, 1e-3, positions_only=True), replace(segments(1)[0], reference=None)]
    packed = pack_segments(originals)
    assert np.isfinite(packed).all()
    assert unpack_segments(packed[:-1], 2) is None
    for original, copy in zip(originals, unpack_segments(packed, 2), strict=True):
        assert (copy.reference is None) == (original.reference is None)
        for name in {field.name for field in fields(original)} - {"label", "reference"}:
            np.testing.assert_array_equal(getattr(copy, name), getattr(original, name))
