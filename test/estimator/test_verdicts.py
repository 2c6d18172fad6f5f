"""Data that does not support an answer never gets a confident one."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from adp_controller.controller import Controller
from arm_core.model.arm import Arm
from arm_core.model.integrators import INTEGRATORS
from arm_core.model.motion import Motion
from arm_core.optimal.steps import advance
from arm_learning.report.words import overall_error
from testbed import estimation_cases as cases
from testbed.estimation_cases import (
    covered,
    learn,
    observe,
    returns,
    tracking_task,
    truth,
    two_link,
)

TIME = 0.05 * np.arange(61)
SENSORS = [(0.0, cases.CHANNELS), (1e-3, cases.CHANNELS), (1e-3, ("position",))]
any_sensors = pytest.mark.parametrize("sensors", SENSORS, ids=["exact", "noisy", "positions"])


def random_motion(arm, seed, memory=0.9):
    """A hanging arm, damped and driven by random torques."""
    random = np.random.default_rng(seed)
    q, v, drive, rows = random.normal([-1.5, 0], 0.3), np.zeros(2), np.zeros(2), []
    for _ in TIME:
        drive = memory * drive + 2 * np.sqrt(1 - memory**2) * random.normal(size=2)
        rows.append((q, v, drive - 2 * v))
        q, v = advance(arm.acceleration, *rows[-1], 0.05, "euler")
    return Motion(TIME, *np.swapaxes(rows, 0, 1))


def assert_honest(result, task, deserved):
    """The verdict that the case deserves, and if that is `identified`, intervals that hold."""
    assert result.status == deserved, result.reason
    if deserved == "identified":
        assert np.isfinite(result.intervals).all() and covered(result, truth(task)).all()
    else:
        assert "names only the robot" in result.reason


@any_sensors
@pytest.mark.parametrize("pose", [[np.pi / 2, 0.0], [1.0, 0.3]], ids=["at the goal", "off it"])
def test_a_resting_arm_determines_nothing(task, pose, sensors):
    rows = np.tile([pose, [0, 0], task.arm.gravity(np.array(pose))], (len(TIME), 1, 1))
    result = learn(task, observe([Motion(TIME, *rows.swapaxes(0, 1))] * 3, 0, *sensors))
    assert result.status == "unidentifiable"
    assert "position/elbow" in result.reason
    assert [segment.effectiveness for segment in result.segments] == [0, 0, 0]


@any_sensors
@pytest.mark.parametrize("steps", [0, 1, 2, 3])
def test_too_little_data(task, motions, steps, sensors):
    whole = motions[0]
    columns = (whole.time, whole.position, whole.velocity, whole.effort)
    result = learn(task, observe([Motion(*(c[: steps + 1] for c in columns))], 0, *sensors))
    assert result.status == "unidentifiable"
    assert any(name in result.reason for name in task.cost.names)
    assert np.isfinite(result.weights).all()


@any_sensors
def test_duplicate_features_are_named_and_no_others(motions, sensors):
    task = two_link(cost=[*cases.TWO_LINK["cost"], {"feature": "position", "shared": True}])
    result = learn(task, observe(motions, 0, *sensors))
    assert result.status == "unidentifiable"
    assert "not determine position/shoulder, position/elbow, position." in result.reason
    assert np.isinf(result.intervals[:, 1]).tolist() == [False, True, True, False, False, True]


@any_sensors
def test_a_first_weight_of_zero_is_explained(motions, sensors):
    task = two_link(cost=[{"feature": "power", "shared": True}, *cases.TWO_LINK["cost"]])
    result = learn(task, observe(motions, 0, *sensors))
    assert result.status == "unidentifiable"
    assert "first weight, power, cannot be told from zero" in result.reason


@any_sensors
def test_random_motion_is_a_poor_fit(task, sensors):
    driven = [[random_motion(task.arm, seed, memory) for seed in range(3)] for memory in (0, 0.9)]
    white = [Motion(TIME, *np.random.default_rng(0).normal(size=(3, len(TIME), 2)))]
    for motions in (*driven, white):
        assert learn(task, observe(motions, 0, *sensors)).status == "poor_fit"


@pytest.mark.parametrize("noise", [0.0, 1e-3])
@pytest.mark.parametrize("scale", [1.001, 1.02, 1.2, 3])
def test_wrong_masses_that_are_declared_exact(task, motions, scale, noise):
    wrong = replace(task, arm=task.arm.with_mass_scale(scale))
    deserved = "identified" if scale < 1.01 else "poor_fit"
    assert_honest(learn(wrong, observe(motions, 0, noise)), task, deserved)


@any_sensors
def test_a_wrong_length_that_is_declared_exact(task, motions, sensors):
    wrong = replace(task, arm=Arm(task.arm.urdf.replace('xyz="1 0 0"', 'xyz="1.1 0 0"')))
    assert_honest(learn(wrong, observe(motions, 0, *sensors)), task, "poor_fit")


@pytest.mark.parametrize(("made", "assumed"), list(permutations(INTEGRATORS, 2)))
def test_the_wrong_integrator(solve, task, made, assumed):
    motions = solve(two_link(integrator=made), cases.TWO_LINK_STARTS, 60, 0.05)
    for sensors in SENSORS:
        assert_honest(
            learn(two_link(integrator=assumed), observe(motions, 0, *sensors)), task, "poor_fit"
        )


@any_sensors
def test_bad_segments_are_discounted_and_listed(solve, task, motions, sensors):
    other = task.with_weights(np.array([0.1, 4, 0.5, 0.5, 0.3]))
    bad = [random_motion(task.arm, 0), *solve(other, [[0.3, 0.5]], 60, 0.05)]
    result = learn(task, observe([*motions, *bad], 0, *sensors))
    assert result.status == "identified"
    assert [s.label for s in result.segments if s.discounted] == ["motion 5", "motion 6"]
    clean = learn(task, observe(motions, 0, *sensors))
    assert result.weights == pytest.approx(clean.weights, rel=1e-5)


@any_sensors
def test_two_demonstrators_in_equal_parts_are_a_poor_fit(solve, task, motions, sensors):
    other = task.with_weights(np.array([0.1, 4, 0.5, 0.5, 0.3]))
    mixed = [*motions[:2], *solve(other, cases.TWO_LINK_STARTS[2:], 60, 0.05)]
    assert learn(task, observe(mixed, 0, *sensors)).status == "poor_fit"


def test_the_default_controller_is_nearly_optimal_and_is_treated_so():
    task = tracking_task("two_link")
    controller = Controller(task)
    near = learn(task, returns(controller, 0.02, 0))
    assert near.status == "identified"
    assert overall_error(near.weights, truth(task)) < 0.02
    assert covered(near, truth(task)).all()
    assert_honest(learn(task, returns(controller, 0.6, 0)), task, "identified")
