"""References are smooth, and go where they are told."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.limits import check_reference
from arm_core.model.references import Goal, Sinusoid, Waypoints


@st.composite
def waypoints(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    count = draw(st.integers(1, 8))
    time = np.cumsum(random.uniform(0.3, 2, count))
    position = random.integers(-2, 3, (count, 3)).astype(float)
    derivatives = random.normal(size=(draw(st.integers(0, 2)), count, 3))
    derivatives[:, 0] = 0
    return time, position, Waypoints(time, position, *derivatives)


SINUSOIDS = st.integers(0, 2**32 - 1).map(
    lambda seed: Sinusoid(*np.random.default_rng(seed).normal(size=(4, 3)))
)


@given(st.one_of(waypoints().map(lambda drawn: drawn[2]), SINUSOIDS), st.floats(-1, 18))
def test_velocity_and_acceleration_are_the_derivatives(reference, time):
    q, v, _ = reference.at(time + np.array([-1e-7, 1e-7]))
    _, velocity, acceleration = reference.at(time)
    assert (q[1] - q[0]) / 2e-7 == pytest.approx(velocity, abs=1e-5)
    assert (v[1] - v[0]) / 2e-7 == pytest.approx(acceleration, abs=1e-3)


@given(waypoints())
def test_waypoints_are_passed_without_a_jump_and_end_at_rest(drawn):
    time, position, reference = drawn
    assert reference.at(time)[0] == pytest.approx(position)
    before, after = (np.array(reference.at(reference.time + side)) for side in (-1e-10, 1e-10))
    assert before == pytest.approx(after, abs=1e-5)
    assert not np.any(reference.at(reference.end + 1)[1:])


def test_a_repeated_waypoint_is_a_rest():
    reference = Waypoints(np.arange(4.0), np.array([[0.0], [1], [1], [3]]))
    assert reference.at(np.linspace(1, 2))[0] == pytest.approx(1)


def test_a_sinusoid_has_a_period_only_if_its_frequencies_share_one():
    def period(*frequency):
        return Sinusoid([0, 0], [1, 1], frequency, [0, 0]).period

    assert period(2, 3) == pytest.approx(2 * np.pi)
    assert period(1, np.sqrt(2)) is None


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (Goal([0, 0, 4, 0, 0, 0]), "'elbow_joint' to a position of 4"),
        (Sinusoid(*np.outer([0, 1, 5, 0], np.eye(6)[4])), "'wrist_2_joint' to a velocity"),
        (Sinusoid(*np.outer([0, 0.01, 200, 0], np.eye(6)[1])), "'shoulder_lift_joint' to a torque"),
    ],
)
def test_a_reference_beyond_the_limits_is_named(reference, message):
    with pytest.raises(InputError, match=message):
        check_reference(Arm.load("ur5"), reference)
