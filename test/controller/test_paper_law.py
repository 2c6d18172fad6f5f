"""The law of Kamalapurkar et al."""

import json
from dataclasses import replace

import numpy as np
import pytest
from control_helpers import rms
from hypothesis import given
from hypothesis import strategies as st

from adp_controller.controller import Controller
from adp_controller.paper import actor_critic
from adp_controller.paper.actor_critic import Evaluation, Weights, sampled_update
from arm_core.errors import InputError
from arm_learning.cli.main import main
from arm_learning.experiments.tracking import START
from arm_learning.tracking import run_closed_loop
from testbed.control_tasks import tracking_task

OPTIMUM = 75.42


def sigma(state):
    e1, e2, e3, e4 = state[:4]
    own = [e1**2 / 2, e2**2 / 2, e1 * e3, e1 * e4, e2 * e3, e2 * e4, (e1 * e2) ** 2 / 2]
    return np.concatenate([own, np.outer(state[:4] ** 2, state[4:] ** 2).ravel() / 2])


@given(st.integers(0, 10**6))
def test_the_basis_derivatives_match_finite_differences(seed):
    random = np.random.default_rng(seed)
    state, rate, weights = random.normal(size=8), random.normal(size=8), random.normal(size=23)
    slopes = np.array([sigma(state + h) - sigma(state - h) for h in 1e-6 * np.eye(8)]) / 2e-6
    np.testing.assert_allclose(actor_critic.basis_rate(state, rate), rate @ slopes, atol=1e-6)
    np.testing.assert_allclose(
        actor_critic.velocity_gradient(state, weights), slopes[2:4] @ weights, atol=1e-6
    )


def test_one_command_reproduces_the_published_weights(tmp_path):
    assert main(["reproduce", "tracking", "--out", str(tmp_path)]) == 0
    outcome = json.loads((tmp_path / "tracking.json").read_text())
    assert max(outcome["relative_error"].values()) < 0.005
    assert OPTIMUM < outcome["policy_cost"] < 1.03 * OPTIMUM
    assert (tmp_path / "tracking.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("forgetting", [0.001, 0.1])
def test_the_least_squares_gain_stays_bounded_for_an_hour_without_signal(monkeypatch, forgetting):
    monkeypatch.setattr(actor_critic, "FORGETTING", forgetting)
    weights, silence = Weights.initial(), Evaluation(np.zeros(2), np.zeros(23), 0.0)
    for _ in range(36_000):
        weights = sampled_update(weights, silence, 0.1)
    assert np.linalg.eigvalsh(weights.gain).max() <= actor_critic.INITIAL_GAIN * (1 + 1e-9)


def test_divergence_is_reported_and_never_reaches_the_arm(caplog):
    controller = Controller(tracking_task("two_link", law="paper"))
    run = run_closed_loop(controller, *START, 12)
    assert "diverged" in controller.divergence and "diverged" in caplog.text
    assert np.abs(run.torque).max() <= 200 and run.falling_back[-1] and rms(run, 11) < 0.01


def test_other_numbers_of_joints_are_refused():
    with pytest.raises(InputError, match="two joints"):
        Controller(replace(tracking_task("ur5"), law="paper"))
