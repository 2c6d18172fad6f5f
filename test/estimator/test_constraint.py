"""A segment's constraint, its effectiveness, and the identifiability test."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.optimal.riccati import extremals
from arm_learning.report.words import overall_error
from ioc_agents.constraint import constraint, identifiable
from ioc_agents.segments import make_segments
from testbed.estimation_cases import endless_tracking, learn, truth, two_link


@pytest.fixture(scope="module")
def segments(task, motions):
    return make_segments(task, motions)


@pytest.mark.parametrize(("steps", "rank"), [(1, 0), (2, 0), (3, 2), (4, 4), (50, 4)])
def test_effectiveness_grows_with_length(task, segments, steps, rank):
    assert len(constraint(task, segments[0].piece(2, 2 + steps))) == rank


@given(motion=st.integers(0, 3), start=st.integers(0, 40), steps=st.integers(3, 20))
def test_true_weights_meet_every_constraint(task, segments, motion, start, steps):
    matrix = constraint(task, segments[motion].piece(start, start + steps))
    assert len(matrix)
    assert np.abs(matrix @ task.cost.weights).max() < 1e-10


def test_segments_identify_together_what_none_can_alone(task, segments):
    short = [segment.piece(2, 5) for segment in segments]
    matrices = [constraint(task, segment) for segment in short]
    assert not any(identifiable([matrix]) for matrix in matrices)
    assert identifiable(matrices)
    assert overall_error(np.linalg.svd(np.vstack(matrices))[2][-1], truth(task)) < 1e-9


def test_ten_thousand_steps_stay_exact():
    task, motions = endless_tracking(10_000)
    (segment,) = make_segments(task, motions)
    assert overall_error(np.linalg.svd(constraint(task, segment))[2][-1], truth(task)) < 1e-9
    assert learn(task, motions).weights == pytest.approx(truth(task), rel=1e-9)


def test_a_constraint_needs_its_goal(motions):
    task = two_link(reference={"goal": "unknown"})
    with pytest.raises(InputError, match="give the goal"):
        constraint(task, make_segments(task, motions)[0])


@given(seed=st.integers(0, 1000), n=st.integers(1, 3), length=st.integers(1, 30))
def test_every_member_of_a_family_of_extremals_is_one(seed, n, length):
    random = np.random.default_rng(seed)
    jacobian, root = (random.normal(size=(length, rows * n, 3 * n)) for rows in (2, 3))
    hessian = root.swapaxes(1, 2) @ root + np.eye(3 * n)
    defects, gradients = random.normal(size=(length, 2 * n)), random.normal(size=(length, 3 * n, 2))
    family = extremals(jacobian, hessian, defects, gradients.copy(), random.normal(size=2 * n))
    mix = np.append(random.normal(size=4 * n + 1), 1.0)
    z, costates = family.rows @ mix, family.costates(mix)

    following = np.einsum("kij,kj->ki", jacobian, z[:-1]) + defects
    slopes = np.einsum("kij,kj->ki", hessian, z[:-1]) + gradients @ mix[-2:]
    slopes += np.einsum("kij,ki->kj", jacobian, costates)
    assert z[1:, : 2 * n] == pytest.approx(following, abs=1e-8)
    assert slopes[:, 2 * n :] == pytest.approx(0, abs=1e-7)
    assert slopes[1:, : 2 * n] == pytest.approx(costates[:-1], abs=1e-7)
