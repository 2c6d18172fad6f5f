"""Limits, obstacles, and references that change or never repeat."""

import itertools

import numpy as np
import pytest
from control_helpers import SLIDER, errors, on_reference, rms
from hypothesis import given
from hypothesis import strategies as st

from adp_controller.bridge import bridge
from adp_controller.controller import Controller
from adp_controller.excitation import Excitation
from adp_controller.limiter import TorqueLimiter
from adp_controller.rollout import schedule
from adp_controller.rollout.law import SLICE
from arm_core.model.references import Sinusoid, Waypoints
from arm_core.task_file import make_task
from arm_learning.tracking import run_closed_loop
from arm_sim.plant import Plant
from testbed.control_tasks import COST, tracking_task

TASK = tracking_task("two_link")
TICK = 0.002


def drive(controller, plant, start, end):
    """Rows of torque, position and velocity."""
    rows = []
    for tick in range(round(start / TICK), round(end / TICK)):
        plant.command(controller.tick(tick * TICK, plant.position, plant.velocity))
        rows.append((plant.torque, plant.position, plant.velocity))
        controller.prepare()
        plant.step(TICK)
    return np.array(rows).swapaxes(0, 1)


@pytest.mark.parametrize(
    "reference",
    [
        {"goal": [1.57, 0]},
        {"waypoints": [{"time": 2 * i, "position": [np.sin(i), i / 3]} for i in range(4)]},
    ],
)
def test_it_tracks_goals_and_waypoints(reference):
    task = tracking_task("two_link", reference=reference)
    run = run_closed_loop(Controller(task), *on_reference(task, 0.2), 7)
    assert not run.falling_back.any() and rms(run, 5) < 0.003


def test_a_reference_that_never_repeats_outlasts_its_first_schedule(monkeypatch):
    monkeypatch.setattr(schedule, "FIRST_WINDOW", 4.0)
    wave = {"amplitude": 0.4, "frequency": [1, 2**0.5]}
    task = tracking_task("two_link", reference={"sinusoid": wave})
    run = run_closed_loop(Controller(task), *on_reference(task, 0.1), 11)
    assert not run.falling_back.any() and rms(run, 8) < 1e-3


def test_it_converges_although_the_torque_limit_bites():
    task, limit = tracking_task("two_link", reference={"goal": [1.57, 0]}), np.array([22.0, 7.0])
    run = run_closed_loop(Controller(task, torque_limit=limit), np.array([0.4, 0]), -np.ones(2), 9)
    assert (np.abs(run.torque) <= limit).all() and (np.abs(run.torque) > 0.999 * limit).sum() > 100
    assert np.abs(run.disturbance).max() < 0.01 and rms(run, 8) < 0.01


def test_a_blocked_arm_does_not_wind_up():
    task = tracking_task("two_link", reference={"goal": [1.57, 0]})
    controller, (q, v) = Controller(task), on_reference(task, 0.1)
    torques = [controller.tick(tick * TICK, q, v) for tick in range(3000)]
    np.testing.assert_allclose(torques[-1], torques[1500], atol=1e-9)
    assert (np.abs(torques[-1]) < task.arm.torque_limit / 5).all()
    position = drive(controller, Plant(task.arm, q, v), 6, 10)[1]
    assert (
        np.abs(position - [1.57, 0]).max() < 0.4 and np.abs(position[-1] - [1.57, 0]).max() < 0.01
    )


@given(st.lists(st.tuples(st.floats(0, 0.05), st.floats(-99, 99), st.booleans()), max_size=40))
def test_no_torque_passes_the_limit_or_the_rate_limit(ticks):
    limiter, time, last = TorqueLimiter(np.array([10.0]), np.array([500.0]), TICK), 0.0, 0.0
    limiter.reset(time, np.zeros(1))
    for elapsed, wanted, fade in ticks:
        if fade:
            limiter.fade()
        time += elapsed
        (torque,) = limiter.apply(time, np.array([wanted]))
        assert abs(torque) <= 10 and abs(torque - last) <= 500 * min(elapsed, TICK) + 1e-9
        last = torque


@pytest.mark.parametrize("gap", [0.0, 0.8])
def test_a_new_trajectory_is_followed_without_a_jump(gap):
    controller, plant = Controller(TASK), Plant(TASK.arm, *on_reference(TASK, 0.05))
    before = drive(controller, plant, 0, 1)[0]
    q, v, _ = TASK.reference.at(1.0)
    path = Waypoints(np.array([1.0, 4]), np.array([q + gap, [1, 1]]), np.array([v, [0, 0]]))
    controller.follow(path)
    after, position, _ = drive(controller, plant, 1, 6)
    np.testing.assert_allclose(after[0], before[-1], atol=1e-9)
    assert np.abs(np.diff(after, axis=0)).max() < 0.005 * 200
    assert not controller.falling_back and np.abs(position[-1] - 1).max() < 1e-3


def test_the_gains_of_a_long_trajectory_are_solved_in_small_slices(monkeypatch):
    controller, sizes = Controller(TASK), []
    linearise = schedule.batch.linearise
    monkeypatch.setattr(
        schedule.batch,
        "linearise",
        lambda arm, q, *x: sizes.append(len(q)) or linearise(arm, q, *x),
    )
    times = np.arange(3600.0)
    path = Waypoints(times, 0.3 * np.sin(np.outer(times, [1, 0.7])))
    controller.follow(path)
    for tick in itertools.takewhile(lambda _: not controller.law.ready, range(150)):
        done = len(sizes)
        controller.tick(tick * TICK, *path.at(tick * TICK)[:2])
        assert sum(sizes[done:]) <= 2 * SLICE
    assert controller.law.ready


def test_joining_holds_the_pose_and_then_keeps_to_the_speed_limit():
    task = tracking_task("two_link", reference={"goal": [1.57, 0]})
    controller, start = Controller(task), np.array([0.0, 1.0])
    controller.reset(-1.0, start, np.zeros(2))
    controller.join(-0.5, start, 0.8)
    plant = Plant(task.arm.with_mass_scale(1.1), start, np.zeros(2))
    _, position, velocity = drive(controller, plant, -1, 5)
    assert np.abs(position[:250] - start).max() < 0.01 and np.abs(velocity).max() < 0.82
    assert np.abs(position[-1] - [1.57, 0]).max() < 0.01


@given(st.floats(0, 20), st.floats(-2, 2))
def test_a_bridge_meets_a_moving_reference_smoothly(time, position):
    wave = Sinusoid(np.zeros(2), np.full(2, 0.3), np.array([1.0, 2]), np.zeros(2))
    start = (np.full(2, position), np.zeros(2), np.zeros(2))
    path = bridge(TASK.arm, time, start, wave, np.ones(2))
    arrival = path.arrival
    np.testing.assert_array_equal(path.at(arrival + 1), wave.at(arrival + 1))
    np.testing.assert_allclose(path.at(arrival - 1e-9), wave.at(arrival), atol=1e-6)
    assert np.abs(path.at(np.linspace(time, arrival, 300))[1]).max() < 1.02


def test_preparing_a_tick_does_not_change_its_torque():
    eager, start = Controller(TASK, excitation=Excitation()), on_reference(TASK, 0.05)
    lazy = run_closed_loop(Controller(TASK, excitation=Excitation()), *start, 1.5)
    torques = drive(eager, Plant(TASK.arm, *start), 0, 1.5)[0]
    np.testing.assert_allclose(torques, lazy.torque[:-1], atol=1e-8)


def test_excitation_keeps_to_the_joint_limits_and_numbers_only_free_ticks():
    content = {"robot": "robot_description", "reference": {"goal": [0.58]}, "cost": COST}
    task = make_task(content, urdf=SLIDER)
    excitation = Excitation(count=4, size=0.2, duration=0.5)
    controller = Controller(task, torque_rate_limit=50, excitation=excitation)
    run = run_closed_loop(controller, *on_reference(task), 6)
    assert controller.finished and run.position.max() <= 0.6 and errors(run).min() < -0.02
    assert [len(m.time) > 200 for m in run.demonstrations()] == [True] * 4
    assert np.abs(np.diff(run.torque[:, 0]))[run.demonstration[1:] > 0].max() < 50 * TICK * 0.999
