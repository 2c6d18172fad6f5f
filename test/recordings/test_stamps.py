"""Whatever the stamps are like, the motions come out evenly spaced."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_recordings import EPOCH, arrays, assert_same, joint_states, noisy, rows_of, settle

from arm_core.errors import InputError
from arm_core.model.motion import Motion


@given(
    step=st.sampled_from([0.1, 0.05, 0.01, 0.008, 1 / 30]),
    jitter=st.sampled_from([1e-4, 0.02, 0.1, 0.2, 0.3]),
    seed=st.integers(0, 10**6),
)
def test_jittering_stamps_give_the_clean_motion(read, task, step, jitter, seed):
    clean = settle(task.arm, (-0.3, 0.6), step=step, integrator="euler")
    shifts = np.random.default_rng(seed).uniform(-jitter, jitter, len(clean.time)) * step
    (found,), _ = read(replace(clean, time=clean.time + shifts))
    assert_same(found, clean, 1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_late_arrivals_stand_in_for_stamps_of_zero(read, motion, seed):
    delays = np.random.default_rng(seed).exponential(0.004, len(motion.time))
    arrivals = np.maximum.accumulate(motion.time + delays)
    (found,), notes = read(joint_states(replace(motion, time=arrivals), stamps=0 * arrivals))
    assert_same(found, motion, 1e-9)
    assert "times of arrival" in notes


@pytest.mark.parametrize(
    "stamps",
    [
        lambda time: time + EPOCH - 400,
        lambda time: time + 40,
        lambda time: 0 * time + 77,
        lambda time: np.floor(time / 0.05 + 1e-6) * 0.05,
        lambda time: np.where(np.arange(len(time)) % 40 == 17, 0, time),
        lambda time: np.where(np.arange(len(time)) % 40 == 17, time - 0.01, time),
    ],
    ids=["another clock", "simulated time", "frozen", "coarse clock", "some zero", "some repeated"],
)
def test_faulty_stamps_give_the_clean_motion(read, motion, stamps):
    (found,), _ = read(joint_states(motion, stamps=stamps(motion.time)))
    assert_same(found, motion, 1e-9)


def test_dates_count_from_the_first_row_and_other_times_stay(read, motion):
    (dated,), _ = read(replace(motion, time=motion.time + EPOCH))
    (late,), _ = read(replace(motion, time=motion.time + 40))
    assert_same(dated, motion, 1e-12)
    assert np.array_equal(late.time, motion.time + 40)


def test_repeated_rows_are_left_out(read, motion):
    index = np.repeat(np.arange(len(motion.time)), 1 + (np.arange(len(motion.time)) % 7 == 3))
    (found,), notes = read(rows_of(motion, index))
    assert_same(found, motion)
    assert "repeated samples left out: 43" in notes


def test_a_relay_s_copies_are_left_out_though_they_have_no_stamps(read, motion):
    twice = rows_of(motion, np.repeat(np.arange(301), 2))
    arrivals = twice.time + np.arange(602) % 2 * 0.001
    (found,), _ = read(joint_states(replace(twice, time=arrivals), stamps=0 * arrivals))
    assert_same(found, motion, 1e-9)


def test_a_waiting_lockstep_simulator_is_nothing_to_remark_on(read, motion):
    (found,), notes = read(joint_states(rows_of(motion, [0] * 500 + list(range(301)))))
    assert_same(found, motion, 1e-12)
    assert not notes


@pytest.mark.parametrize("order", [np.arange(301)[::-1], np.random.default_rng(0).permutation(301)])
def test_rows_are_put_in_order(read, motion, order):
    (found,), _ = read(rows_of(motion, order))
    assert_same(found, motion)


def test_a_clock_that_starts_again_starts_a_new_motion(read, task, motion):
    other = settle(task.arm, (1.5, 0.2))
    both = Motion(
        *map(
            np.concatenate, zip(*(list(vars(m).values())[:4] for m in (motion, other)), strict=True)
        )
    )
    (first, second), notes = read(both)
    assert_same(first, motion)
    assert_same(second, other)
    assert "time goes back" in notes


@pytest.mark.parametrize("lost", [5, 60])
def test_a_gap_cuts_the_motion_and_invents_nothing(read, motion, lost):
    (before, after), notes = read(rows_of(motion, np.r_[:50, 50 + lost : 301]))
    assert_same(before, rows_of(motion, slice(50)))
    assert_same(after, rows_of(motion, slice(50 + lost, None)))
    assert "gaps in time: 1" in notes


def test_one_lost_row_of_coarse_data_is_a_gap(read, task):
    coarse = settle(task.arm, (-0.3, 0.6), step=0.1, integrator="euler")
    (before, after), _ = read(rows_of(coarse, np.r_[:8, 9:31]))
    assert_same(before, rows_of(coarse, slice(8)))
    assert_same(after, rows_of(coarse, slice(9, None)))


@pytest.mark.parametrize("jitter", [0.0, 0.15, 0.3])
def test_scattered_losses_at_a_high_rate_are_filled_in(read, task, jitter):
    clean, rng = settle(task.arm, (-0.3, 0.6), step=0.002), np.random.default_rng(1)
    stamped = replace(clean, time=clean.time + 0.002 * rng.uniform(-jitter, jitter, 1501))
    kept = np.r_[True, rng.random(1499) > 0.1, True]
    (found,), notes = read(rows_of(stamped, kept))
    assert_same(found, clean, 1e-4)
    assert f"interpolation: {np.sum(~kept)}" in notes


def test_truly_uneven_samples_are_interpolated(read):
    def path(time):
        return np.column_stack([np.sin(2 * time), np.cos(3 * time)])

    time = np.cumsum(np.random.default_rng(0).uniform(0.007, 0.013, 300))
    (found,), notes = read(Motion(time, path(time)))
    assert np.ptp(np.diff(found.time)) < 1e-12
    np.testing.assert_allclose(found.position, path(found.time), atol=1e-6)
    assert "unevenly spaced" in notes


def test_noise_is_not_taken_for_uneven_sampling(read, motion):
    measured = noisy(motion, 1e-3, 1e-2, 1e-2)
    shifts = np.random.default_rng(0).normal(0, 0.001, 301)
    (found,), _ = read(replace(measured, time=motion.time + shifts))
    assert_same(found, measured, 1e-12)


def test_a_time_column_that_stands_still_is_refused(read, motion):
    with pytest.raises(InputError, match=r"sample\d+\.csv: the time column .* stands still"):
        read(replace(motion, time=0 * motion.time))


def test_milliseconds_are_noticed(read, motion):
    with pytest.raises(InputError, match="time is not in seconds"):
        read(replace(motion, time=1000 * motion.time))


@settings(max_examples=150)
@given(st.data())
def test_any_table_of_numbers_gives_even_finite_motions_or_one_message(read, data):
    count = data.draw(st.sampled_from([1, 2, 3, 4, 5, 6, 9, 30, 220]))
    rng = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    steps = data.draw(
        st.lists(st.sampled_from([0, 0.001, 0.01, 0.013, 0.1, 5, -1]), min_size=1, max_size=3)
    )
    table = np.cumsum(
        rng.normal(size=(count, 7)) * data.draw(st.sampled_from([0, 1e-3, 1, 100])), axis=0
    )
    table[:, 0] = np.cumsum(rng.choice(steps, count))
    faults = rng.random(table.shape) < data.draw(st.sampled_from([0, 0.01, 0.2]))
    table[faults] = data.draw(st.sampled_from([np.nan, np.inf, 0, 1e300]))
    channels = [
        table[:, k : k + 2] if k == 1 or data.draw(st.booleans()) else None for k in (1, 3, 5)
    ]
    with suppress(InputError):
        for found in read(Motion(table[:, 0], *channels))[0]:
            assert found.step > 0
            np.testing.assert_allclose(np.diff(found.time), found.step, rtol=1e-6)
            assert all(x is None or np.isfinite(x[:-1]).all() for x in arrays(found))
