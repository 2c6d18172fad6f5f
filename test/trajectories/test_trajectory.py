"""JointTrajectory messages mean what they mean to joint_trajectory_controller."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from trajectory_messages import message, sample

from adp_controller.trajectory import Points, read_points, trajectory_reference
from arm_core.errors import InputError
from arm_core.model.arm import Arm
from arm_core.model.limits import Bounds
from arm_core.model.urdf import BUILT_IN

URDF = BUILT_IN["two_link"].read_text()
ARM = Arm(URDF.replace("continuous", "revolute").replace("<limit", '<limit lower="-3" upper="3"'))
FREE = Bounds(*np.outer([-1, 1, 1, 1], [np.inf] * 2))
SEEDS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def read(rows, q=(0, 0), v=(0, 0), arm=ARM, bounds=None, **header):
    """The reference's clock reads 10 s, and the stamps' clock 100 s."""
    points = read_points(message(rows, **header), arm, 100.0)
    points = Points(points.time + 10, points.position, points.velocity, points.acceleration)
    reference = trajectory_reference(points, arm, bounds, 10.0, np.array([q, v, [0, 0]], float))
    return reference.delayed(-10)


def motion(reference):
    return reference.at(np.linspace(0, reference.end + 1, 20_000))


@given(SEEDS)
def test_points_with_velocities_are_joined_by_the_same_cubics_and_quintics(random):
    time, states = np.cumsum(random.uniform(0.1, 1, 5)), random.normal(size=(6, 3, 2))
    states[0, 2] = states[-1, 1] = 0
    rows = [(t, *state[: random.integers(2, 4)]) for t, state in zip(time, states[1:], strict=True)]
    reference = read(rows, *states[0, :2], bounds=FREE)
    for t in random.uniform(0, time[-1] + 0.5, 20):
        assert reference.at(t)[0] == pytest.approx(sample([(0, *states[0]), *rows], t), abs=1e-6)


@given(SEEDS, st.booleans())
def test_positions_alone_are_met_and_never_overshot(random, from_zero):
    time = np.cumsum(np.r_[0, 0.1 + 10 ** random.uniform(-2, 0.5, 6)])
    position = np.cumsum(random.normal(size=(7, 2)) * 10 ** random.uniform(-2, 0, (7, 2)), axis=0)
    rows = list(zip(time, position, strict=True))
    reference = read(rows if from_zero else rows[1:], position[0], bounds=FREE)
    assert reference.at(time)[0] == pytest.approx(position, abs=1e-6)
    for k in range(6):
        q, ends = reference.at(np.linspace(*time[k : k + 2]))[0], position[k : k + 2]
        assert (q >= ends.min(axis=0) - 1e-6).all() and (q <= ends.max(axis=0) + 1e-6).all()


def test_positions_alone_keep_close_to_the_straight_lines():
    time, position = [0, 1, 1.5, 5], [0, 0.02, 0.3, 0.31]
    reference = read([(t, [q, 0]) for t, q in zip(time[1:], position[1:], strict=True)])
    times = np.linspace(0, 6, 6001)
    q = reference.at(times)[0][:, 0]
    assert q.max() == pytest.approx(0.31) and q == pytest.approx(
        np.interp(times, time, position), abs=0.025
    )


def test_a_last_point_with_an_acceleration_is_where_the_arm_stays():
    reference = read([(0, [0, 0], [0, 0], [1, 0]), (1, [0.3, 0], [0, 0], [-1, 0])])
    assert reference.end == pytest.approx(1) and motion(reference)[0].max() == pytest.approx(0.3)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_a_small_offset_at_the_start_of_a_dense_trajectory_fades_gently(first, columns):
    time = np.arange(first, 201) / 100
    phase, rate = np.pi * time[:, None] / 2 * [1, 1], np.pi / 2
    states = (
        0.201 - 0.2 * np.cos(phase),
        0.2 * rate * np.sin(phase),
        0.2 * rate**2 * np.cos(phase),
    )
    reference = read(list(zip(time, *states[:columns], strict=True)))
    assert np.array(reference.at(0.0)[:2]) == pytest.approx(0, abs=1e-9)
    assert np.abs(motion(reference)[2]).max() < 1  # the motion's own is 0.5
    assert reference.at(time[60:])[0] == pytest.approx(states[0][60:], abs=1e-6)


@given(SEEDS)
def test_whatever_is_accepted_begins_at_the_present_state_and_has_no_jump(random):
    count = random.integers(1, 6)
    time = np.cumsum(10 ** random.uniform(-3, 0, count)) - random.choice([0, 0.001, 0.05])
    states = 0.02 * random.uniform(-1, 1, (count + 1, 3, 2)) * (time[0] > -1e-9)
    states[-1, 1] = 0
    rows = [(t, *state[: random.integers(1, 4)]) for t, state in zip(time, states[1:], strict=True)]
    try:
        reference = read(rows, *states[0, :2], bounds=FREE)
    except InputError:
        reject()
    assert np.array(reference.at(0.0)[:2]) == pytest.approx(states[0, :2], abs=1e-9)
    before, after = (np.array(reference.at(reference.time[1:] + s)[:2]) for s in (-1e-11, 1e-11))
    assert before == pytest.approx(after, abs=1e-4)
    assert reference.at(reference.end + 1)[0] == pytest.approx(states[-1, 0], abs=1e-9)


def test_a_stamp_sets_the_start_and_joints_come_in_any_order():
    reference = read([(1, [1, 2])], stamp=102, names=["elbow", "shoulder"])
    assert reference.end == pytest.approx(3) and reference.at(3.0)[0] == pytest.approx([2, 1])


def test_a_continuous_joint_goes_the_short_way_round():
    arm = Arm(URDF)
    assert read([(1, [-3, 0])], [3, 0], arm=arm).at(2.0)[0] == pytest.approx([2 * np.pi - 3, 0])


def test_an_arm_inside_the_safety_margin_may_leave_it_but_go_no_deeper():
    bounds = Bounds(*np.outer([-1, 1, 5, 100], [1, 1]))
    assert read([(0, [1.031, 0], [0, 0]), (1, [0, 0], [0, 0])], [1.03, 0], bounds=bounds).end == 1
    with pytest.raises(InputError, match="beyond its limits"):
        read([(1, [1.045, 0])], [1.03, 0], bounds=bounds)


STEP = [(k / 100, [0, 0.5 * (k > 1234)], [0, 0], [0, 0]) for k in range(3000)]


@pytest.mark.parametrize(
    ("rows", "header", "text"),
    [
        ([(1, [1])], {"names": ["elbow"]}, "each of these joints once"),
        ([(1, [1, 1])], {"names": ["elbow", "sholder"]}, "Did you mean 'shoulder'"),
        ([(1, [1, np.nan])], {}, "positions are not one finite number"),
        ([(1, [], [1, 1])], {}, "positions are not one finite number"),
        ([(1, [1, 1], [0])], {}, "velocities are not one finite number"),
        ([(1, [1, 1], [], [0, 0])], {}, "accelerations but no velocities"),
        ([(1, [1, 1], [0, 0.4])], {}, "'elbow' moving at 0.4"),
        ([(2, [1, 1]), (1, [1, 1])], {}, "does not increase"),
        ([(1, [1, 1])], {"stamp": 5}, "ended 94 s ago"),
        ([(1, [1, 1])], {"stamp": 10**9}, "stamp's clock"),
        ([(0, [0, 1.8]), (1, [0, 1.8])], {}, "starts 1.8 away from joint 'elbow'"),
        ([(1, [0, 30])], {}, "beyond its limits"),
        ([(1, [0, 1e300])], {}, "beyond its limits"),
        (STEP, {}, r"'elbow' to a velocity of 93\.\d+ at 12\.3 s"),
        ([row[:2] for row in STEP], {}, "'elbow' to a velocity"),
        ([(1, [0, 0])] * 20_001, {}, "from 1 to 20000"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_reason(rows, header, text):
    with pytest.raises(InputError, match=text):
        read(rows, **header)
