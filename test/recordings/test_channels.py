"""Joints, publishers, units, wrapping and effort."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_recordings import (
    GOAL,
    assert_same,
    csv_text,
    joined,
    joint_state,
    joint_states,
    make_sample_task,
    noisy,
    rest,
    rows_of,
    settle,
)

from arm_core.errors import InputError
from arm_core.model import batch
from arm_core.model.motion import Motion
from arm_core.recordings.recording import read_stretches

UR5_GOAL = [0.3, -1.2, 1.0, -0.5, 0.4, 0.2]


def in_time_order(*entries):
    return sorted(entries, key=lambda entry: entry[1])


def columns(motion, index):
    return Motion(
        motion.time, *(x[:, index] for x in (motion.position, motion.velocity, motion.effort))
    )


@pytest.fixture(scope="module")
def ur5():
    task = make_sample_task("ur5", reference={"goal": UR5_GOAL})
    return task, settle(task.arm, np.add(UR5_GOAL, [0.6, -0.4, 0.5, 0.7, -0.6, 0.9]), UR5_GOAL)


def test_joints_in_another_order_and_extra_joints(read, motion):
    (found,), notes = read(
        joint_states(columns(motion, [1, 1, 0]), ["elbow", "finger", "shoulder"])
    )
    assert_same(found, motion, 1e-12)
    assert not notes


def test_joints_in_an_order_that_changes_with_each_message(read, motion):
    plain, swapped = (
        joint_states(motion),
        joint_states(columns(motion, [1, 0]), ["elbow", "shoulder"]),
    )
    (found,), _ = read([(plain, swapped)[k % 3 == 0][k] for k in range(301)])
    assert_same(found, motion, 1e-12)


def test_a_gripper_on_the_same_topic_is_ignored(read, motion):
    gripper = [("/joint_states", t, joint_state(0, ["finger"], [0.01])) for t in motion.time]
    (found,), notes = read(in_time_order(*joint_states(motion), *gripper))
    assert_same(found, motion, 1e-12)
    assert not notes


@pytest.mark.parametrize("lag", [0.0, 0.0003])
def test_joints_that_two_publishers_share_out_are_joined(read, motion, lag):
    elbow = joint_states(columns(motion, [1]), ["elbow"], stamps=motion.time + lag)
    (found,), _ = read(in_time_order(*joint_states(columns(motion, [0]), ["shoulder"]), *elbow))
    assert_same(found, motion, 1e-12)


def test_publishers_with_their_own_timing_are_interpolated(read, task):
    fine = settle(task.arm, (-0.3, 0.6), step=0.001, seconds=1)
    shoulder, elbow = (
        rows_of(columns(fine, [0]), np.s_[::4]),
        rows_of(columns(fine, [1]), np.s_[1::5]),
    )
    entries = in_time_order(*joint_states(shoulder, ["shoulder"]), *joint_states(elbow, ["elbow"]))
    (found,), notes = read(entries)
    np.testing.assert_allclose(found.position, fine.position[4:997:4], atol=1e-7)
    assert "several publishers" in notes


@pytest.mark.parametrize("arrays", [1, 3], ids=["positions only", "same form"])
def test_a_publisher_of_zeros_for_the_same_joints_is_left_out(read, motion, arrays):
    zeros = [
        ("/joint_states", t, joint_state(t, ["shoulder", "elbow"], *[[0, 0]] * arrays))
        for t in motion.time[:-1:10] + 0.004
    ]
    (found,), notes = read(in_time_order(*joint_states(motion), *zeros))
    assert_same(found, motion, 1e-12)
    assert "second publisher" in notes


def test_two_publishers_of_the_same_samples_count_once(read, motion):
    (found,), _ = read(in_time_order(*joint_states(motion), *joint_states(motion)))
    assert_same(found, motion, 1e-12)


@pytest.mark.parametrize("lag", [0.0, 0.003])
def test_two_publishers_that_contradict_each_other_are_refused(read, task, motion, lag):
    other = settle(task.arm, (2.0, 1.5), goal=(1.6, 1.0))
    rival = joint_states(replace(other, time=other.time + lag))
    with pytest.raises(InputError, match="two publishers"):
        read(in_time_order(*joint_states(motion), *rival))


def test_a_missing_joint_is_named(read, motion):
    with pytest.raises(InputError, match="joint 'elbow', only of: shoulder, wrist"):
        read(joint_states(motion, ["shoulder", "wrist"]))


@pytest.mark.parametrize("channel", ["velocity", "effort"])
@pytest.mark.parametrize("factor", [None, np.nan, 0.0], ids=["empty", "NaN", "zero"])
def test_a_channel_without_content_is_dropped(read, motion, channel, factor):
    values = None if factor is None else factor * getattr(motion, channel)
    (found,), notes = read(joint_states(replace(motion, **{channel: values})))
    assert_same(found, replace(motion, **{channel: None}), 1e-12)
    assert (channel in notes) == (factor is not None)


@pytest.mark.parametrize("channel", ["position", "velocity", "effort"])
def test_a_single_nan_is_bridged(read, motion, channel):
    values = getattr(motion, channel).copy()
    values[120, 1] = np.nan
    (found,), notes = read(replace(motion, **{channel: values}))
    assert_same(found, motion, 1e-5)
    assert "left out: 1" in notes


@pytest.mark.parametrize("kept", [("velocity", "effort"), ("effort",), ("velocity",), ()])
@pytest.mark.parametrize("robot", ["two_link", "ur5"])
def test_degrees_are_converted(read, task, motion, ur5, robot, kept):
    task, motion = ur5 if robot == "ur5" else (task, motion)
    clean = replace(motion, **{name: None for name in ("velocity", "effort") if name not in kept})
    velocity = np.degrees(clean.velocity) if "velocity" in kept else None
    (found,), notes = read(
        replace(clean, position=np.degrees(clean.position), velocity=velocity), task
    )
    assert_same(found, clean, 1e-12)
    assert "degrees" in notes


@pytest.mark.parametrize("channel", ["position", "velocity"])
def test_degrees_in_one_channel_only_are_converted(read, motion, channel):
    (found,), notes = read(replace(motion, **{channel: np.degrees(getattr(motion, channel))}))
    assert_same(found, motion, 1e-12)
    assert "degrees" in notes


def in_degrees(motion):
    return replace(
        motion, position=np.degrees(motion.position), velocity=np.degrees(motion.velocity)
    )


def test_degrees_are_told_by_the_torque_where_the_goal_is_unknown(read, motion):
    (found,), _ = read(in_degrees(motion), make_sample_task(reference={"goal": "unknown"}))
    assert_same(found, motion, 1e-12)


def test_a_few_degrees_are_not_guessed_but_can_be_declared(read, task):
    small = settle(task.arm, (0.05, -0.04), goal=(0, 0))
    assert "check the masses, friction and units" in read(in_degrees(small))[1]
    (found,), notes = read(
        in_degrees(small), make_sample_task(columns={"units": {"position": "deg"}})
    )
    assert_same(found, small, 1e-12)
    assert not notes


def test_one_wound_joint_past_its_limit_is_not_converted(read, ur5):
    position = ur5[1].position + 14 * np.eye(6)[5]
    with pytest.raises(InputError, match="'wrist_3_joint' reaches"):
        read(Motion(ur5[1].time, position), make_sample_task("ur5", reference={"goal": "unknown"}))


@pytest.mark.parametrize(
    ("rows", "size"),
    [*product([[0, 40, 41, 97, 150, 222, 300], np.r_[100:107]], [3, 500]), (np.r_[:7], 500)],
)
def test_seven_corrupt_rows_are_left_out_and_are_no_degrees(read, motion, rows, size):
    position = motion.position.copy()
    position[rows] += size * np.random.default_rng(0).uniform(0.3, 1, (7, 2)) * [1, -1]
    motions, notes = read(
        Motion(motion.time, position), make_sample_task(reference={"goal": "unknown"})
    )
    assert sum(len(found.time) for found in motions) >= 290
    for found in motions:
        truth = motion.position[np.round(found.time / 0.01).astype(int)]
        np.testing.assert_allclose(found.position, truth, atol=1e-4)
    assert "stray" in notes and "degrees" not in notes


@pytest.mark.parametrize("channel", ["velocity", "effort"])
def test_a_corrupt_value_in_another_channel_is_bridged(read, motion, channel):
    values = getattr(motion, channel).copy()
    values[120, 1] = 3e4
    (found,), _ = read(replace(motion, **{channel: values}))
    assert_same(found, motion, 1e-5)


def test_degrees_that_nothing_confirms_are_refused(read, motion):
    task = make_sample_task(reference={"goal": "unknown"})
    with pytest.raises(InputError, match=r"'shoulder' reaches .* looks like degrees.*\[deg\]"):
        read(Motion(motion.time, np.degrees(motion.position)), task)


def test_a_joint_that_is_wound_up_is_not_taken_for_degrees(read):
    task = make_sample_task(reference={"goal": [20.0, 0.0]})
    wound = settle(task.arm, (17.0, 1.0), goal=(20, 0))
    for given_motion in (wound, Motion(wound.time, wound.position)):
        (found,), notes = read(given_motion, task)
        assert_same(found, given_motion)
        assert not notes


@pytest.mark.parametrize("low", [-np.pi, 0.0])
@pytest.mark.parametrize(
    ("start", "goal"), [(-3.6, 0.9), (4.0, 0.9), (2.5, 3.6), (3.3, 3.9), (-0.5, 6.5), (-1.0, -0.3)]
)
def test_wrapped_angles_land_on_the_turn_of_the_reference(read, low, start, goal):
    task = make_sample_task(reference={"goal": [goal, 0.2]})
    clean = settle(task.arm, (start, 0.5), goal=(goal, 0.2))
    (found,), _ = read(replace(clean, position=(clean.position - low) % (2 * np.pi) + low), task)
    assert_same(found, clean, 1e-12)


@pytest.mark.parametrize("heading", [GOAL, (-4.0, 0.5)], ids=["towards", "swinging away"])
def test_an_error_past_pi_is_not_wrapped(read, task, heading):
    beginning = settle(task.arm, (-2.8, 0.5), heading, seconds=0.15)
    (found,), notes = read(beginning)
    assert_same(found, beginning)
    assert not notes


@pytest.mark.parametrize("robot", ["two_link", "ur5"])
@pytest.mark.parametrize("velocity", [1e-3, None])
@pytest.mark.parametrize(
    "change",
    [
        lambda u: u / np.linspace(8, 13, u.shape[1]),
        lambda u: u * 1000,
        lambda u: -u,
        lambda u: 40 * np.sin(np.arange(len(u)) / 12)[:, None] + 0 * u,
    ],
    ids=["current", "another unit", "sign", "unrelated"],
)
def test_effort_far_off_the_dynamics_is_refused(read, task, motion, ur5, robot, velocity, change):
    task, motion = ur5 if robot == "ur5" else (task, motion)
    measured = noisy(replace(motion, effort=change(motion.effort)), 1e-4, velocity, 1e-3)
    with pytest.raises(InputError, match=r"motor current, use --no-effort.*masses"):
        read(measured, task)


@pytest.mark.parametrize("velocity", [1e-3, None])
def test_effort_without_gravity_is_not_used(read, ur5, velocity):
    task, motion = ur5
    gravity = batch.torques(task.arm, motion.position, 0 * motion.position, 0 * motion.position)
    measured = noisy(replace(motion, effort=motion.effort - gravity), 1e-4, velocity, 1e-3)
    (found,), notes = read(measured, task)
    assert_same(found, replace(measured, effort=None))
    assert "against gravity" in notes


@pytest.mark.parametrize("factor", [0.25, 4])
def test_true_torques_of_other_masses_are_never_dropped(read, motion, factor):
    heavier = replace(motion, effort=factor * motion.effort)
    with pytest.raises(InputError, match=f"about {factor} times it"):
        read(heavier)
    (torque,), _ = read(heavier, make_sample_task(columns={"units": {"effort": "Nm"}}))
    (current,), _ = read(heavier, make_sample_task(columns={"units": {"effort": "A"}}))
    assert_same(torque, heavier)
    assert current.effort is None


@pytest.mark.parametrize(("title", "scale"), [("effort", 1), ("effort [mA]", 1e-3)])
def test_stretches_keep_their_rests_and_their_currents(tmp_path, task, motion, title, scale):
    whole = joined(rest(task.arm, motion.position[0], 0.01, 2), motion)
    whole = replace(whole, effort=whole.effort / 9)
    (tmp_path / "a.csv").write_text(csv_text(whole).replace("effort", title))
    found = read_stretches(tmp_path / "a.csv", task)
    assert_same(*found.motions, replace(whole, effort=scale * whole.effort))
    assert found.currents == (scale != 1)


@given(
    step=st.sampled_from([0.1, 0.05, 0.01, 0.002]),
    integrator=st.sampled_from(["rk4", "euler", "semi_implicit_euler"]),
    noise=st.sampled_from([0.0, 1e-4, 1e-3, 1e-2]),
    has_velocity=st.booleans(),
    start=st.tuples(st.floats(-2, 3), st.floats(-2, 2)),
)
def test_good_data_passes_bit_for_bit(read, task, step, integrator, noise, has_velocity, start):
    clean = settle(task.arm, start, step=step, integrator=integrator)
    measured = noisy(clean, noise, noise if has_velocity else None, noise)
    (found,), notes = read(measured)
    assert_same(found, measured)
    assert not notes


def test_effort_that_a_wrong_mass_would_explain_stays_for_the_fit_to_judge(read, motion):
    (found,), notes = read(replace(motion, effort=1.3 * motion.effort))
    assert np.array_equal(found.effort, 1.3 * motion.effort)
    assert "check the masses" in notes


def test_the_effort_can_be_left_out_on_request(read, motion):
    (found,), notes = read(replace(motion, effort=1.3 * motion.effort), use_effort=False)
    assert found.effort is None
    assert not notes


def test_effort_of_the_step_before_is_moved_to_its_row(read, motion):
    (found,), notes = read(replace(motion, effort=np.vstack([[0, 0], motion.effort[:-1]])))
    assert_same(found, rows_of(motion, slice(-1)))
    assert "moved up" in notes


def test_a_torque_that_changes_between_rows_gives_each_step_its_mean(read, task):
    fine = settle(task.arm, (-0.3, 0.6), step=0.002)
    coarse, means = rows_of(fine, np.s_[::5]), fine.effort[:-1].reshape(-1, 5, 2).mean(axis=1)
    (found,), notes = read(coarse)
    after, before = (np.abs(m.effort[:-1] - means).max() for m in (found, coarse))
    assert after < 0.05 * before
    assert "mean was interpolated" in notes


@pytest.mark.parametrize("scale", [0.95, 0.98, 1.02, 1.05])
def test_a_slightly_wrong_mass_is_not_taken_for_a_delay(read, task, scale):
    move = settle(task.arm.with_mass_scale(scale), (-0.3, 0.6), step=0.05)
    (found,), _ = read(move)
    assert_same(found, move)
