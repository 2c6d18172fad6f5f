"""Honest data comes out identified, accurate and covered."""

from dataclasses import replace

import numpy as np
import pytest

from arm_core.model.features import FEATURES, Feature
from arm_core.model.integrators import INTEGRATORS
from arm_core.model.motion import Motion
from arm_core.task_file import load_task, make_task
from arm_learning.report.words import overall_error
from ioc_agents.segments import make_segments
from testbed import estimation_baselines as baselines
from testbed import estimation_cases as cases
from testbed.estimation_cases import covered, learn, observe, truth, two_link

STARTS = cases.TWO_LINK_STARTS
SUBSETS = [cases.CHANNELS, ("position", "effort"), ("position", "velocity"), ("position",)]


def assert_found(result, task, tolerance):
    """Identified, near the truth, and within twice the intervals, which chance hardly passes."""
    assert result.status == "identified", result.reason
    assert overall_error(result.weights, truth(task)) < tolerance
    assert np.all(np.abs(result.weights - truth(task)) <= np.diff(result.intervals)[:, 0])


def test_published_demonstrations_give_their_weights(public_data):
    folder = public_data / "pdp_arm"
    tables = [np.genfromtxt(p, delimiter=",", skip_header=1) for p in sorted(folder.glob("*.csv"))]
    motions = [Motion(table[:, 0], *np.hsplit(table[:, 1:], 3)) for table in tables]
    for given in (motions, motions[:1], observe(motions, 0, 0.0, ("position",))):
        result = learn(load_task(folder / "task.yaml").with_entries(model_uncertainty=0), given)
        assert result.status == "identified"
        assert result.weights == pytest.approx([1, 100, 100, 50, 50], rel=1e-8)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_any_integrator_and_any_channels(solve, integrator):
    task = two_link(integrator=integrator)
    motions = solve(task, STARTS, 60, 0.05)
    for channels, tolerance in zip(SUBSETS, (5e-4, 5e-4, 3e-3, 2e-2), strict=True):
        assert_found(learn(task, observe(motions[:1], 0, 0.0, channels)), task, 1e-9)
        assert_found(learn(task, observe(motions, 0, 1e-3, channels)), task, tolerance)


def test_six_joints(solve):
    task = make_task(cases.UR5)
    motions = solve(task, cases.UR5_STARTS, 40, 0.04)
    assert_found(learn(task, motions), task, 1e-9)
    assert_found(learn(task, observe(motions, 0, (1e-4, 1e-2, 0.1))), task, 1e-2)
    assert_found(learn(task, observe(motions, 0, 1e-3, ("position",))), task, 4e-2)


def test_one_joint_and_weights_seven_decades_apart(solve):
    weights = {"torque": 1e-3, "position": 1e4, "velocity": 10}
    cost = [{"feature": name, "weight": weight} for name, weight in weights.items()]
    task = two_link(joints=["elbow"], reference={"goal": [0.3]}, cost=cost, integrator="rk4")
    motions = solve(task, [[0.32], [0.27]], 60, 0.01)
    assert_found(learn(task, motions), task, 1e-9)
    assert_found(learn(task, observe(motions, 0, (1e-5, 1e-3, 1e-2))), task, 1e-3)


@pytest.mark.parametrize(("count", "seeds"), [(1, 100), (4, 40)])
def test_intervals_cover_about_as_often_as_they_say(task, motions, count, seeds):
    results = [learn(task, observe(motions[:count], seed)) for seed in range(seeds)]
    assert {result.status for result in results} == {"identified"}
    assert 0.9 <= np.mean([covered(result, truth(task)) for result in results]) <= 0.99


@pytest.mark.parametrize(("channels", "gain"), [(cases.CHANNELS, 2), (("position",), 10)])
def test_it_beats_inverse_kkt(task, motions, channels, gain):
    draws = [observe(motions, seed, 1e-3, channels) for seed in range(20, 35)]
    ours = [overall_error(learn(task, draw).weights, truth(task)) for draw in draws]
    theirs = [
        overall_error(baselines.inverse_kkt(task, make_segments(task, d)), truth(task))
        for d in draws
    ]
    assert gain * np.linalg.norm(ours) < np.linalg.norm(theirs)


def test_noise_levels_are_estimated_and_fitted_motions_are_clean(task, motions):
    result = learn(task, observe(motions, 0, (1e-4, 1e-2, 0.3)))
    for name, level in zip(cases.CHANNELS, (1e-4, 1e-2, 0.3), strict=True):
        assert result.noise[name] == pytest.approx([level] * 2, rel=0.25)
    assert np.abs(result.fitted[0].effort - motions[0].effort)[:-1].max() < 0.05


def test_missing_samples_are_skipped(task, motions):
    noisy = observe(motions, 0)
    noisy[0].velocity[10:14] = noisy[1].effort[:, 1] = np.nan
    assert_found(learn(task, noisy), task, 1e-3)


def test_a_weight_of_zero_is_found_and_none_is_negative(motions):
    task = two_link(cost=[*cases.TWO_LINK["cost"], {"feature": "acceleration", "weight": 0}])
    assert_found(learn(task, motions), task, 1e-9)
    for seed in range(3):
        result = learn(task, observe(motions, seed))
        assert_found(result, task, 1e-3)
        assert result.weights.min() >= 0 and result.intervals.min() >= 0


@pytest.mark.parametrize(
    "term",
    [
        {"feature": "torque_error", "weight": [0.2, 0.1]},
        {"feature": "acceleration", "weight": [0.05, 0.1]},
        {"feature": "power", "weight": [0.02, 0.05]},
        {"feature": "frame_position", "frame": "tip", "shared": True, "weight": 3},
        {"feature": "frame_velocity", "frame": "tip", "shared": True, "weight": 0.4},
    ],
    ids=lambda term: term["feature"],
)
def test_each_feature_is_learned(solve, term):
    reference = {"sinusoid": {"offset": [1.2, 0.4], "amplitude": 0.3, "frequency": [2, 3]}}
    task = two_link(cost=[*cases.TWO_LINK["cost"], term], reference=reference, integrator="rk4")
    motions = solve(task, [[0.5, 1], [2.2, -0.6]], 40, 0.05)
    assert_found(learn(task, motions), task, 1e-9)
    assert_found(learn(task, observe(motions, 0)), task, 5e-3)


def test_a_users_feature_needs_only_its_residual(solve, monkeypatch):
    monkeypatch.setitem(FEATURES, "cube", None)

    class Cube(Feature):
        name = "cube"

        def residual(self, points):
            return points.position**3

    task = two_link(cost=[*cases.TWO_LINK["cost"], {"feature": "cube", "weight": [0.1, 0.2]}])
    motions = solve(task, STARTS, 40, 0.05, extra={"cube": lambda q, v, u: q**3})
    assert_found(learn(task, motions), task, 1e-8)
    assert_found(learn(task, observe(motions, 0)), task, 5e-3)


def test_goals_may_differ_and_may_be_unknown(solve):
    goals = np.array([[1.0, 0.5], [-0.5, -0.5], [2.0, 0.0]])
    task = two_link(reference={"goals": goals.tolist()})
    motions = solve(task, STARTS[:3], 40, 0.05)
    assert_found(learn(task, motions), task, 1e-9)
    told = [replace(m, reference=goal) for m, goal in zip(motions, task.references, strict=True)]
    assert_found(learn(two_link(), told), task, 1e-9)
    for noise, tolerance in ((0.0, 1e-8), (1e-3, 1e-2)):
        result = learn(two_link(reference={"goals": "unknown"}), observe(motions, 0, noise))
        assert_found(result, task, tolerance)
        assert result.goals == pytest.approx(goals, abs=tolerance)


def test_one_unknown_goal_is_learned_from_motions_that_end_far_from_it(solve):
    cost = [{**cases.TWO_LINK["cost"][0], "feature": "torque_error"}, *cases.TWO_LINK["cost"][1:]]
    task = two_link(reference={"goal": [1.0, 0.5]}, cost=cost)
    motions = observe(solve(task, STARTS, 25, 0.05), 0, 1e-4)
    result = learn(two_link(reference={"goal": "unknown"}, cost=cost), motions)
    assert_found(result, task, 1e-2)
    assert result.goals == pytest.approx([1.0, 0.5], abs=5e-3)


@pytest.mark.parametrize("stated", [True, False], ids=["in the URDF", "a plateau"])
def test_saturated_torques_do_not_bias(solve, stated):
    task = two_link()
    motions = solve(task, [[0.3, 0.5], [2.6, -0.8], [0.8, -1.2], [2.2, 1]], 60, 0.05, [12, 4])
    assert np.mean([np.abs(motion.effort[:, 1]) > 3.999 for motion in motions]) > 0.3
    if stated:
        task.arm.torque_limit[:] = 12, 4
        assert_found(learn(task, observe(motions, 0, 1e-3, ("position",))), task, 3e-2)
    assert_found(learn(task, motions), task, 1e-9)
    assert_found(learn(task, observe(motions, 0)), task, 1e-3)
