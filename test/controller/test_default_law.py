"""The default law: its cost, the limits that it keeps, and the weights that its motions reveal."""

import logging

import numpy as np
import pytest
from control_helpers import errors, on_reference, rms

from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from arm_core.optimal.planner import plan
from arm_core.optimal.steps import motion_cost
from arm_learning.tracking import Tracked, World, run_closed_loop
from testbed.control_tasks import large_starts, pushed, recovery_errors, tracking_task

TASK = tracking_task("two_link")


@pytest.fixture(scope="module")
def controller():
    return Controller(TASK, max_delay=0)


def test_the_cost_from_large_errors_is_near_the_optimum(controller):
    pytest.importorskip("crocoddyl")
    from testbed.control_peers import optimal_motion

    for q, v in large_starts(TASK, 2):
        motion = run_closed_loop(controller, q, v, 7).motion
        assert (
            0.998
            < motion_cost(TASK, motion) / motion_cost(TASK, optimal_motion(TASK, motion))
            < 1.01
        )


@pytest.mark.parametrize("robot", ["ur5", "panda"])
def test_a_return_at_the_speed_limit_keeps_it_and_costs_what_the_planners_does(robot):
    task = tracking_task(robot)
    (start,) = large_starts(task, 1)
    motion = run_closed_loop(Controller(task, max_delay=0), *start, 4).motion
    assert 0.99 < (np.abs(motion.velocity) / task.arm.velocity_limit).max() <= 1
    assert motion_cost(task, motion) < 1.005 * plan(task, start.ravel(), 4).cost


@pytest.mark.parametrize("known", [True, False], ids=["known start", "push"])
def test_it_brakes_for_a_position_limit_that_the_free_optimum_would_pass(known):
    task = tracking_task("panda", reference={"goal": [2.85, -0.5, 0, -2, 0, 1.6, 0.8]})
    q, v = on_reference(task)
    q[0], v[0] = 2.6, 2.0
    controller = Controller(task, max_delay=0)
    motion = run_closed_loop(controller, q, v, 1).motion if known else pushed(controller, q, v, 1)
    assert motion.position[:, 0].max() > 2.87 and not Tracked(task, motion).passed_limits


def test_the_limits_hold_on_an_arm_that_is_heavier_and_late():
    task = tracking_task("panda")
    run = run_closed_loop(Controller(task), *large_starts(task, 3)[2], 2, World(1.1, delay=2))
    assert (np.abs(run.velocity) / task.arm.velocity_limit).max() < 1.05


def test_after_a_push_the_return_is_planned_between_ticks_and_repeats_exactly():
    task = tracking_task("panda")
    controller, (start,) = Controller(task, max_delay=0), large_starts(task, 1)
    first, again = (pushed(controller, *start, 1) for _ in range(2))
    np.testing.assert_array_equal(first.effort, again.effort)
    assert controller.law.plan.start == pytest.approx(0.15)
    assert not Tracked(task, first).passed_limits
    planned = controller.law.plan.errors(first.time[-1:])[0, :7]
    np.testing.assert_allclose(Tracked(task, first).errors[-1], planned, atol=2e-3)


@pytest.mark.parametrize("robot", ["two_link", "panda"])
def test_the_gain_of_a_planned_return_from_a_small_error_is_the_optimal_one(robot):
    task = tracking_task(robot)
    controller = Controller(task, max_delay=0)
    runs = [run_closed_loop(controller, *on_reference(task, e), 0.5) for e in (1e-3, -1e-3)]
    assert controller.law.plan is not None
    # Half the difference of two opposite returns is their linear part, to third order.
    error = np.hstack([runs[0].position - runs[1].position, runs[0].velocity - runs[1].velocity])
    feedback, schedule = runs[0].torque - runs[1].torque, controller.law.actor.schedule
    gains = schedule.knots.rows(schedule.optimal, runs[0].time + 0.001)
    assert np.abs(feedback + (gains @ error[..., None])[..., 0]).max() < 1e-3 * abs(feedback).max()


def test_outside_its_range_it_falls_back_says_so_and_returns(controller, caplog):
    with caplog.at_level(logging.WARNING):
        motion = pushed(controller, *on_reference(TASK, 3.0), 9)
    assert "falling back to computed torque" in caplog.text and not controller.falling_back
    assert np.abs(Tracked(TASK, motion).errors[-500:]).max() < 0.03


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
    assert overall < 0.002 and worst < 0.01


def test_extra_mass_and_noisy_velocities_leave_little_error(controller):
    world = World(mass_scale=1.2, velocity_noise=0.01)
    assert rms(run_closed_loop(controller, *on_reference(TASK), 9, world), 2) < 0.01


def test_delay_and_lost_states_leave_it_stable(controller):
    world = World(delay=2, loss=0.05)
    run = run_closed_loop(controller, np.array([1.8, 1.6]), np.zeros(2), 11, world)
    assert np.abs(errors(run, 10)).max() < 0.01
