"""The fully trained law: its cost, its region, and the weights that its motions reveal."""

import logging

import numpy as np
import pytest
from control_helpers import errors, on_reference, rms

from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from adp_controller.law import targets
from adp_controller.rollout.rehearsal import Rehearsal
from adp_controller.rollout.sampling import Starts
from adp_controller.rollout.simulation import simulate
from arm_learning.tracking import World, motion_cost, run_closed_loop
from testbed.control_tasks import large_starts, recovery_errors, tracking_task

TASK = tracking_task("two_link")


@pytest.fixture
def controller():
    return Controller(TASK, max_delay=0)


def test_the_cost_from_large_errors_is_near_the_optimum(controller):
    pytest.importorskip("crocoddyl")
    from testbed.control_peers import optimal_motion

    motions = [run_closed_loop(controller, q, v, 6).motion for q, v in large_starts(TASK, 4)]
    ratios = [motion_cost(TASK, m) / motion_cost(TASK, optimal_motion(TASK, m)) for m in motions]
    assert 0.998 < np.mean(ratios) < 1.03


@pytest.mark.parametrize("true_tick", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_none_of_500_large_errors_fails_or_leaves_the_region(controller, true_tick):
    error = (large_starts(TASK, 500) - TASK.reference.at(0.0)[:2]).reshape(500, 4)
    law, furthest = controller.law, 0
    assert (np.abs(error) <= law.region.entry).all()
    policy = law.policy if true_tick else Rehearsal.of(law.policy, TASK.reference).policy
    starts = Starts(np.zeros(500), error)
    for step in simulate(policy, TASK.reference, starts, round(8 / policy.design.tick)):
        furthest = np.maximum(furthest, np.abs(step.path[2, :, :4]).max(axis=0))
    assert np.abs(step.path[2, :, :2]).max() < 0.05
    assert (furthest <= law.region.exit).all()


@pytest.mark.parametrize("size", [1e-3, 0.3, 1.0, 1.35])
def test_a_tick_does_what_training_simulated(controller, size):
    error, centre = size * np.array([1.0, -0.7, 0.4, 0.9]), np.array([1.001])
    q, v, _ = TASK.reference.at(1.0)
    torque = controller.tick(1.0, q + error[:2], v + error[2:])
    target = targets(TASK.arm, TASK.reference, centre)
    decision = controller.law.policy.decide(centre, target, error[None])
    np.testing.assert_allclose(torque, (target.torque + decision.feedback)[0], atol=1e-6)


def test_outside_its_region_it_falls_back_says_so_and_returns(controller, caplog):
    with caplog.at_level(logging.WARNING):
        run = run_closed_loop(controller, *on_reference(TASK, 3.0), 10)
    assert run.falling_back[0] and not run.falling_back[-1]
    assert "falling back to computed torque" in caplog.text
    handover = np.flatnonzero(~run.falling_back)[0]
    np.testing.assert_allclose(run.torque[handover], run.torque[handover - 1], atol=1e-9)
    assert rms(run, 9) < 0.01


def test_the_bellman_error_is_small_beside_the_running_cost(controller):
    run = run_closed_loop(controller, *on_reference(TASK, 0.01), 0.1)
    assert abs(controller.critic_state().bellman_error) < 0.05 * motion_cost(TASK, run.motion) / 0.1


def test_demonstrations_reveal_the_weights():
    controller = Controller(TASK, max_delay=0, excitation=Excitation(seed=3))
    run = run_closed_loop(controller, np.array([1.8, 1.6]), np.zeros(2), 29)
    motions = run.demonstrations()
    assert controller.finished and len(motions) == 10
    assert np.abs(run.disturbance[run.demonstration > 0]).max() < 1e-3
    overall, worst = recovery_errors(TASK, motions)
    assert overall < 0.01 and worst < 0.03


def test_extra_mass_and_noisy_velocities_leave_little_error(controller):
    world = World(mass_scale=1.2, velocity_noise=0.01)
    assert rms(run_closed_loop(controller, *on_reference(TASK), 9, world), 2) < 0.01


def test_delay_and_lost_states_leave_it_stable(controller):
    world = World(delay=2, loss=0.05)
    run = run_closed_loop(controller, np.array([1.8, 1.6]), np.zeros(2), 11, world)
    assert np.abs(errors(run, 10)).max() < 0.01
