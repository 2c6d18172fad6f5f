"""References are smooth, and go where they are told."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds, check_reference, limit_excess
from arm_core.model.references import Goal, Sinusoid, Spline, Waypoints, stop_along

TWO_LINK = Arm.load("two_link")


@st.composite
def waypoints(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    count = draw(st.integers(1, 8))
    time = np.cumsum(random.uniform(0.3, 2, count))
    position = random.integers(-2, 3, (count, 3)).astype(float)
    derivatives = random.normal(size=(draw(st.integers(0, 2)), count, 3))
    derivatives[:, [0, -1]] = 0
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
    assert np.array_equal(reference.at(time[-1] + 1e-9), [position[-1], [0] * 3, [0] * 3])


@given(waypoints())
def test_no_joint_swings_out_between_two_poses(drawn):
    time, position, _ = drawn
    path = Waypoints(time, position)
    for k in range(len(time) - 1):
        q = path.at(np.linspace(*time[k : k + 2]))[0]
        ends = position[k : k + 2]
        assert (q >= ends.min(axis=0) - 2e-3).all() and (q <= ends.max(axis=0) + 2e-3).all()


def test_a_reference_that_ends_moving_stays_at_its_last_position_and_is_refused():
    path = Waypoints(np.arange(2.0), np.array([[0, 0], [0, 1.0]]), np.array([[0, 0], [0, 0.5]]))
    assert path.at(1.0)[1] == pytest.approx([0, 0.5]) and path.at(9.0)[0] == pytest.approx([0, 1])
    with pytest.raises(InputError, match=r"ends with joint 'elbow' moving at 0\.5"):
        check_reference(TWO_LINK, path)


@given(waypoints(), st.floats(0, 1))
def test_a_stop_begins_smoothly_and_keeps_to_the_path(drawn, share):
    path = drawn[2]
    stop = stop_along(path, now := share * path.end)
    assert np.array(stop.at(now)[:2]) == pytest.approx(np.array(path.at(now)[:2]))
    assert not stop.velocity[-1].any()
    line = path.at(np.linspace(now, stop.end, 20_000))[0]
    for q in stop.at(np.linspace(now, stop.end, 17))[0]:
        assert np.abs(line - q).max(axis=1).min() < 2e-3


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_the_check_finds_the_peaks_inside_every_piece(seed, cubic):
    """Against the roots of scipy's own Hermite pieces, some of which are very short."""
    from scipy.interpolate import BPoly, PPoly

    random = np.random.default_rng(seed)
    time = np.cumsum(10 ** random.uniform(-3, 0.5, 6))
    states = random.normal(size=(2 if cubic else 3, 6, 2))
    path = (Spline if cubic else Waypoints)(time, *states)
    excess = limit_excess(TWO_LINK, path, Bounds(*np.zeros((4, 2))))
    for joint, order in np.ndindex(2, 2):
        pieces = BPoly.from_derivatives(time, states[..., joint].T).derivative(order)
        turns = PPoly.from_bernstein_basis(pieces.derivative()).roots(extrapolate=False)
        peak = np.abs(pieces(np.append(time, turns))).max()
        assert excess[order, joint] == pytest.approx(peak, rel=2e-3)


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
        (Sinusoid(*np.outer([0, 4, 1e-3, 1.5], np.eye(6)[2])), "'elbow_joint' to a position"),
        (Sinusoid(*np.outer([0, 0.01, 200, 0], np.eye(6)[1])), "'shoulder_lift_joint' to a torque"),
    ],
)
def test_a_reference_beyond_the_limits_is_named(reference, message):
    with pytest.raises(InputError, match=message):
        check_reference(Arm.load("ur5"), reference)
