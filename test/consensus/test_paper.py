"""The paper's two algorithms, and its experiment."""

import json
from dataclasses import replace

import numpy as np
import pytest
from consensus_data import TASK, WEIGHTS, finish, segments, short_segments, worst_error

from arm_core.recordings.recording import read_motions
from arm_core.task_file import load_task
from arm_learning.experiments import ioc
from ioc_agents.constraint import constraint
from ioc_agents.graph import make_graph
from ioc_agents.network import Network
from ioc_agents.protocols.base import Content, Drop
from ioc_agents.segments import make_segments

RING = make_graph("ring", 3)
BOTH = pytest.mark.parametrize("protocol", ["projection", "least_squares"])


def test_the_experiment_converges_exponentially_where_no_agent_can_solve_alone(tmp_path):
    ioc.run(tmp_path)
    outcome = json.loads((tmp_path / "ioc.json").read_text())
    assert (tmp_path / "ioc.png").read_bytes().startswith(b"\x89PNG")
    assert outcome["effectiveness"] == [2] * 5
    assert outcome["identifiable_together"] and not any(outcome["identifiable_alone"])
    for name, figures in outcome["protocols"].items():
        assert figures["status"] == "identified"
        assert figures["worst_error"][-1] < 1e-9
        if name != "gossip":
            assert np.corrcoef(figures["rounds"], np.log(figures["worst_error"]))[0, 1] < -0.99


@BOTH
def test_lost_messages_only_slow_the_agents_down(protocol):
    network = Network(TASK, segments(3), RING, protocol, loss=0.3)
    estimates = finish(network, 20_000)
    assert worst_error(estimates, WEIGHTS) < 1e-9
    assert {e.status for e in estimates} == {"identified"}


@BOTH
def test_the_rest_converge_when_an_agent_leaves(protocol):
    network = Network(TASK, segments(3), make_graph("complete", 4), protocol)
    network.step()
    del network.agents[3]
    assert worst_error(finish(network, 20_000), WEIGHTS) < 1e-9


@BOTH
def test_too_little_data_is_unidentifiable_even_to_agents_without_any(protocol):
    for estimate in finish(Network(TASK, short_segments(1), RING, protocol), 20_000):
        assert estimate.status == "unidentifiable"
        assert "position/shoulder" in estimate.reason


def test_noisy_data_is_a_poor_fit_even_to_agents_without_any():
    estimates = finish(Network(TASK, segments(1, 1e-3), make_graph("path", 4), "projection"))
    assert {e.status for e in estimates} == {"poor_fit"}


@pytest.mark.parametrize("positions_only", [False, True])
def test_noise_is_noticed_even_where_the_equations_can_all_hold(positions_only):
    piece = segments(1, 1e-3, positions_only)[0].piece(0, 4)
    assert {e.status for e in finish(Network(TASK, [piece], RING, "projection"))} == {"poor_fit"}


@pytest.mark.parametrize("protocol", ["gossip", "projection", "least_squares"])
def test_four_agents_recover_the_published_weights(public_data, protocol):
    task = load_task(public_data / "pdp_arm" / "task.yaml")
    pieces = make_segments(task, read_motions(sorted(public_data.glob("pdp_arm/demo*.csv")), task))
    estimates = finish(Network(task, pieces, make_graph("ring", 4), protocol), 50_000)
    assert {e.status for e in estimates} == {"identified"}
    assert worst_error(estimates, [1, 100, 100, 50, 50]) < 1e-6


def test_least_squares_reaches_the_least_squares_solution_on_noisy_data():
    pieces = segments(3, 1e-3)
    blocks = [constraint(TASK, piece) for piece in pieces]
    stack = np.vstack([block / np.linalg.norm(block) for block in blocks])
    central = np.append(1, np.linalg.lstsq(stack[:, 1:], -stack[:, 0], rcond=None)[0])
    estimates = finish(Network(TASK, pieces, RING, "least_squares"), 20_000)
    assert worst_error(estimates, central) < 1e-8
    assert {e.status for e in estimates} == {"poor_fit"}


@BOTH
def test_agents_that_have_not_converged_blame_the_protocol_and_not_the_cost(protocol):
    network = Network(TASK, short_segments(3), RING, protocol)
    network.step()
    for estimate in network.estimates():
        assert (estimate.status, estimate.settled) == ("unidentifiable", False)
        assert estimate.reason.startswith("The agents have not converged")


@BOTH
def test_a_state_of_the_wrong_size_is_dropped(protocol):
    agents = Network(TASK, [], RING, protocol).agents
    message = replace(agents[1].step(), content=Content(np.ones(3)))
    assert agents[0].receive(message) == Drop.WRONG_SIZE
