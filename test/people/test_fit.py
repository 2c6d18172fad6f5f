"""The fit of a primitive: its likelihood, its predictions and bands, and its sums among agents."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import arm_learning as al
from arm_core.model.primitive import (
    DEFAULT_WEIGHTS,
    SIZE,
    basis,
    condition,
    feature_matrices,
    parse_primitive,
)
from ioc_agents.people import fit, likelihood, pack, passes, prepare, unpack
from ioc_agents.people.alignment import FINE, warp
from testbed.people import at_phases, hesitant, path_error, reach

TASK = al.make_task({"robot": "two_link"})
ENDS = np.array([[-0.5, 0.4], [0.6, 1.0]])
LETTER = np.array([[-0.2, 0.35], [0.3, 0.1], [0, -0.25]])
PHASES = np.linspace(0, 1, 201)
seeded = settings(max_examples=15, derandomize=True, deadline=None)


def person(random, ends=ENDS, spread=0.04):
    """Nothing like the model: random bends, at a timing of its own."""
    motion = reach(*random.normal(ends, spread), 3, random.normal(LETTER, 0.02))
    phase = PHASES + np.sin(np.pi * np.outer(PHASES, [1, 2])) @ random.normal(0, [0.03, 0.015])
    return al.Motion(3 * PHASES, at_phases(motion, phase.clip(0, 1)))


def drawn_scatter(weights, random, count):
    gain, covariance = condition(np.tensordot(weights, feature_matrices(), 1))
    draws = random.multivariate_normal(np.zeros(SIZE), covariance, count)
    draws += random.normal(0, 0.1, (count, 2)) @ gain.T
    return draws.T @ draws


def test_the_features_are_the_integrals_of_the_cost():
    coefficients, s = np.random.default_rng(0).normal(size=SIZE), np.linspace(0, 1, 20_001)
    hats = [np.interp(s, [0, 0.5, 1], peak) for peak in np.eye(3)]
    error = basis(s) @ coefficients
    slope = np.gradient(error, s, edge_order=2)
    squares = error**2, slope**2, np.gradient(slope, s, edge_order=2) ** 2
    sums = [
        np.sum((y := hat * square)[1:] + y[:-1]) * s[1] / 2 for square in squares for hat in hats
    ]
    expected = [*sums, *squares[1][[0, -1]]]
    np.testing.assert_allclose(
        feature_matrices() @ coefficients @ coefficients, expected, rtol=1e-3
    )


@seeded
@given(st.integers(0, 1000))
def test_the_derivatives_match_finite_differences(seed):
    random = np.random.default_rng(seed)
    weights = (DEFAULT_WEIGHTS + 1) * random.uniform(0.5, 2, 11)
    scatter, step = (
        drawn_scatter(DEFAULT_WEIGHTS, random, 9),
        1e-5 * weights * random.normal(size=11),
    )
    gradient, hessian = likelihood.derivatives(weights, scatter, 9)
    up, down = ((weights + sign * step, scatter, 9) for sign in (1, -1))
    assert likelihood.loss(*up) - likelihood.loss(*down) == pytest.approx(2 * gradient @ step, 1e-4)
    change = likelihood.derivatives(*up)[0] - likelihood.derivatives(*down)[0]
    np.testing.assert_allclose(change * weights, 2 * hessian @ step * weights, atol=1e-9, rtol=1e-4)


def test_the_weights_of_many_draws_are_found_as_by_another_solver():
    true = np.array([300, 0, 0, 10, 80, 200, 2, 0.5, 1, 5, 60])
    scatter = drawn_scatter(true, np.random.default_rng(0), 20_000)
    weights, (scale,) = likelihood.fit_weights(scatter[None], 20_001)
    np.testing.assert_allclose((weights / scale)[3:], true[3:], rtol=0.15)
    unit = true + 10
    other = minimize(
        lambda x: likelihood.loss(x * unit, scatter / 20_000, 1),
        np.ones(11),
        bounds=[(1e-9, None)] * 11,
    )
    assert likelihood.loss(weights / scale, scatter / 20_000, 1) < other.fun + 1e-5


@seeded
@given(st.integers(0, 1000))
def test_a_warp_rises_from_end_to_end_and_undoes_a_change_of_speed(seed):
    random = np.random.default_rng(seed)
    motion = reach(*ENDS, 3, LETTER)
    template, curve = (at_phases(m, FINE) for m in (motion, hesitant(motion, random, 0)))
    phase = warp(curve, template)
    np.testing.assert_allclose(phase[[0, -1]], [0, 1], atol=1e-12)
    assert np.all(np.diff(phase) > 0)
    assert np.abs(at_phases(al.Motion(FINE, curve), phase.clip(0, 1)) - template).max() < 0.03


def test_alignment_keeps_the_shape_that_averaging_blurs():
    random, true = np.random.default_rng(1), reach(*ENDS, 3, LETTER)
    motions = [hesitant(true, random) for _ in range(6)]
    averaged = np.mean([at_phases(motion, PHASES) for motion in motions], axis=0)
    learned = al.learn(TASK, motions).predict().position
    assert path_error(learned, true.position) < path_error(averaged, true.position) / 5


def test_the_score_is_that_of_learning_again_without_each_demonstration():
    random = np.random.default_rng(2)
    motions, errors = [person(random, spread=0.15) for _ in range(4)], []
    for hidden in motions:
        others = al.learn(TASK, [motion for motion in motions if motion is not hidden])
        predicted = others.predict(*hidden.position[[0, -1]])
        errors.append(np.sqrt(np.mean((predicted.position - hidden.position) ** 2)))
    score = al.learn(TASK, motions).score
    assert score.error == pytest.approx(np.mean(errors), rel=0.06)
    assert score.error < 0.6 * score.mean_error


def test_the_band_covers_new_demonstrations():
    random, inside = np.random.default_rng(2), []
    for _ in range(5):
        result = al.learn(TASK, [person(random) for _ in range(8)])
        for new in (person(random).position for _ in range(30)):
            predicted = result.predict(new[0], new[-1], 3)
            inside.append(np.mean((predicted.lower <= new) & (new <= predicted.upper)))
    assert 0.88 < np.mean(inside) < 0.98


def test_one_demonstration_gives_a_motion_but_no_band_and_no_score():
    motion = person(np.random.default_rng(3))
    result = al.learn(TASK, [motion])
    predicted = result.predict(*motion.position[[0, -1]])
    assert (result.score, predicted.lower, predicted.upper) == (None, None, None)
    assert path_error(predicted.position, motion.position) < 0.01


def test_copies_of_one_motion_with_a_joint_at_rest_still_give_a_cost():
    motion = reach([0, 0.3], [1, 0.3], 2)
    result = al.learn(TASK, [motion] * 4)
    assert result.score.error < 2e-3
    assert np.isfinite(al.plan(result.learned_task, [0.1, 0.2]).motion.effort[:-1]).all()


def test_a_long_word_gets_a_finer_spline():
    bends = np.zeros((16, 2))
    bends[[14, 15], [0, 1]] = 0.1
    word = reach(*ENDS, 10, bends)
    assert path_error(al.learn(TASK, [word]).predict().position, word.position) < 0.02


def test_trends_among_close_ends_are_not_carried_to_far_ones():
    random = np.random.default_rng(4)
    result = al.learn(TASK, [person(random, spread=1e-3) for _ in range(8)])
    far, near = result.predict(*(ENDS + 0.5)), result.predict(*ENDS)
    assert np.abs(far.position - near.position).max() < 0.55
    assert [warning.split(":")[0] for warning in far.warnings] == [
        "the start is far outside those shown",
        "the goal is far outside those shown",
    ]
    assert not near.warnings


def test_a_continuous_joint_may_be_shown_on_any_turn(tmp_path):
    urdf = TASK.arm.urdf.replace('type="revolute"', 'type="continuous"')
    (tmp_path / "arm.urdf").write_text(urdf)
    task, random = al.make_task({"robot": str(tmp_path / "arm.urdf")}), np.random.default_rng(5)
    motions = [person(random) for _ in range(4)]
    turned = [al.Motion(m.time, m.position + 2 * np.pi * k) for k, m in enumerate(motions)]
    expected = al.learn(task, motions).predict(ENDS[0]).position
    predicted = al.learn(task, turned).predict(ENDS[0] - 2 * np.pi)
    np.testing.assert_allclose(predicted.position + 2 * np.pi, expected, atol=1e-6)
    assert not predicted.warnings


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=8, max_size=8), st.integers(0, 100))
def test_agents_end_on_the_central_answer_however_the_work_is_shared(owners, seed):
    random = np.random.default_rng(seed)
    motions = [hesitant(person(random), random, 1) for _ in range(6)]
    motions += [reach(*ENDS[::-1], 2), reach(*ENDS, 3, -LETTER)]
    shown = [prepare(motion, order) for order, motion in enumerate(motions)]
    central = fit(TASK.arm, shown)
    shares = [[d for d, owner in zip(shown, owners, strict=True) if owner == k] for k in range(4)]
    agents = [passes(TASK.arm, [unpack(TASK.arm, pack(d)) for d in own]) for own in shares]
    said, answers = [next(agent) for agent in agents], []
    while not answers:
        heard, said = said, []
        for agent in agents:
            try:
                said.append(agent.send(heard))
            except StopIteration as end:
                answers.append(end.value)
    assert len(answers) == 4
    expected = central.primitive.predict(*(ENDS + 0.1), PHASES)
    for answer in answers:
        assert (answer.groups, answer.fumbled) == (central.groups, central.fumbled)
        weights = central.primitive.weights
        np.testing.assert_allclose(answer.primitive.weights, weights, atol=1e-9 * weights.max())
        predicted = answer.primitive.predict(*(ENDS + 0.1), PHASES)
        np.testing.assert_allclose(predicted.upper, expected.upper, rtol=0, atol=1e-9)
        assert answer.score.error == pytest.approx(central.score.error, abs=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scales": [1]}, "scales: expected 2 numbers"),
        ({"duration": "long"}, "duration: 'long' is not a finite number"),
        ({"starts": [[0, 0], [0]]}, "starts: expected 2 lists of 2 numbers"),
        ({"reference": {"wrist": [0]}}, "learned for other joints"),
        ({"trends": 3}, "trends: expected `key: value`"),
        (
            {
                "weights": {
                    "position": [0] * 3,
                    "velocity": [0] * 3,
                    "acceleration": [0] * 3,
                    "end_velocity": [1, 1],
                }
            },
            "leave part of the motion free",
        ),
    ],
)
def test_a_damaged_primitive_is_refused_by_its_place(change, message):
    entry = al.learn(TASK, [reach(*ENDS, 2)]).learned_task.entries["primitive"]
    with pytest.raises(al.InputError, match=message):
        parse_primitive(entry | change, TASK.arm)
