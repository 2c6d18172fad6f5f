"""A plan or a noisy recording becomes a smooth reference."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from sample_recordings import csv_text, make_sample_task, noisy, rows_of, settle

from arm_core.errors import InputError
from arm_core.model.limits import check_reference
from arm_core.model.motion import Motion
from arm_core.model.noise import THIRD_DIFFERENCE, _residual
from arm_core.model.references import Sinusoid
from arm_core.model.urdf import BUILT_IN
from arm_core.recordings.recorded_reference import reference_through
from arm_core.task_file import make_task
from arm_learning import planning
from arm_learning.tracking import simulate

WAVE = Sinusoid([0.2, -0.1], [0.5, 0.3], [2, 3], [0, 1])


@pytest.fixture
def as_task(new_path):
    def as_task(motion):
        (path := new_path(".csv")).write_text(csv_text(motion))
        return make_sample_task(reference={"recording": str(path)})

    return as_task


@pytest.mark.parametrize(("step", "integrator"), [(0.1, "euler"), (0.02, "rk4"), (0.002, "rk4")])
def test_a_plan_is_met_at_every_row_from_time_zero(as_task, task, step, integrator):
    plan = settle(task.arm, (-0.3, 0.6), step=step, integrator=integrator)
    reference = as_task(replace(plan, time=plan.time + 17)).reference
    position, velocity, acceleration = reference.at(plan.time)
    early = plan.time < plan.time[-1] - 0.125  # what is left of its speed is then braked away
    np.testing.assert_allclose(position[early], plan.position[early], atol=1e-6)
    np.testing.assert_allclose(reference.at(99.0)[0], plan.position[-1], atol=1e-6)
    check_reference(task.arm, reference)
    assert not velocity[0].round(9).any()
    planned = np.abs(np.diff(plan.velocity, axis=0)).max() / step
    assert np.abs(acceleration).max() < 2 * planned


@pytest.mark.parametrize("integrator", ["rk4", "euler", "semi_implicit_euler"])
def test_a_plan_that_rides_its_limits_keeps_them_between_its_rows(integrator):
    limits = '<limit lower="-1" upper="1" effort="200" velocity="0.8"'
    urdf = BUILT_IN["two_link"].read_text().replace("continuous", "revolute")
    cost = [{"feature": "torque_error", "weight": 1}, {"feature": "position", "weight": 1e4}]
    entries = {"reference": {"goal": [0.9, 1.0]}, "cost": cost, "integrator": integrator}
    urdf = urdf.replace('<limit effort="200" velocity="20"', limits)
    task = make_task({"robot": "two_link", **entries}, urdf=urdf)
    found = planning.plan(task, [0, -0.5], 3, step=0.02)
    reference = reference_through(found.motion)
    assert "speed limit" in " ".join(found.limits)
    check_reference(task.arm, reference)
    assert reference.at(9.0)[0] == pytest.approx(found.motion.position[-1], abs=1e-12)


def test_the_controller_tracks_an_euler_plan_closely(as_task, task):
    plan = settle(task.arm, (-0.3, 0.6), step=0.1, integrator="euler")
    tracked = as_task(plan)
    tracked = tracked.with_weights(np.array([1.0, 1, 10, 10, 2, 2]))
    run = simulate(tracked, plan.position[0], plan.velocity[0], 3.0)
    np.testing.assert_allclose(run.position[::50], plan.position, atol=5e-3)


@pytest.mark.parametrize("step", [0.02, 0.001])
@pytest.mark.parametrize("fault", ["noise", "quantisation"])
def test_a_rough_recording_is_smoothed(as_task, step, fault):
    time = np.arange(0, 6, step)
    clean = Motion(time, *WAVE.at(time)[:2])
    rough = Motion(time, clean.position.round(3))
    if fault == "noise":
        rough = noisy(clean, 1e-3, 0.05, None)
    misses = np.subtract(as_task(rough).reference.at(time), WAVE.at(time))
    assert (np.sqrt(np.mean(misses**2, axis=(1, 2))) < [1e-3, 0.01, 0.15]).all()


@pytest.mark.parametrize("speed", [0.0, 0.1, 2.0])
def test_a_recording_stops_at_its_last_position_or_is_refused(as_task, speed):
    time = np.arange(0, 1.005, 0.01)
    position = np.outer(np.sin(np.pi * time / 2) ** 2 + speed * time**2 / 2, [0.5, -1])
    task = as_task(noisy(Motion(time, position), 1e-5, None, None))
    path = task.reference.at(np.linspace(0, 3, 3000))[0]
    assert [path[:, 1].min(), path[-1, 1]] == pytest.approx([position[-1, 1]] * 2, abs=1e-4)
    with pytest.raises(InputError, match="end it at rest") if speed > 1 else nullcontext():
        check_reference(task.arm, task.reference)


def test_a_short_gap_is_bridged_and_a_long_one_refused(as_task):
    time = np.arange(0, 6, 0.01)
    wave = Motion(time, *WAVE.at(time)[:2])
    reference = as_task(rows_of(wave, np.r_[:200, 210:600])).reference
    np.testing.assert_allclose(reference.at(time)[0], wave.position, atol=1e-4)
    with pytest.raises(InputError, match=r"breaks off at 1\.99 s"):
        as_task(rows_of(wave, np.r_[:200, 400:600]))


def test_the_smoother_solves_its_least_squares_problem():
    values = np.random.default_rng(0).normal(size=(30, 2))
    third = np.array([np.roll(np.pad(THIRD_DIFFERENCE, (0, 26)), k) for k in range(27)])
    expected = np.linalg.solve(np.eye(30) + 7 * third.T @ third, values)
    np.testing.assert_allclose(values - _residual(values, 7.0), expected, atol=1e-10)


def test_a_plan_of_few_rows_ends_at_rest():
    time = np.linspace(0, 2, 9)
    position = np.sin(np.pi * time)[:, None] ** 2 * [1.0, 0.3] * (1 + time[:, None])
    velocity = np.gradient(position, time, axis=0)
    velocity[[0, -1]] = 0
    reference = reference_through(Motion(time, position, velocity))
    assert reference.at(2.0)[0] == pytest.approx(position[-1])
    assert not reference.velocity[-1].any()
