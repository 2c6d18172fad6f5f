"""Long recordings are cut into motions; single motions are not."""

from dataclasses import replace

import numpy as np
import pytest
from sample_recordings import (
    GOAL,
    assert_same,
    csv_text,
    joined,
    make_sample_task,
    noisy,
    rest,
    rows_of,
    settle,
)

from arm_core.errors import InputError
from arm_core.model.motion import Motion
from arm_core.recordings.recording import parse_range, read_motions

STARTS = [(-0.3, 0.6), (1.8, 0.3), (0.2, -1.4)]


def there_and_back(arm, step):
    """Three moves of 4 s, from 2, 8 and 14 s, with rests around them."""
    parts, pose = [], np.array(STARTS[0])
    for goal in (GOAL, STARTS[1], GOAL):
        move = rows_of(settle(arm, pose, goal, step, seconds=4), slice(-1))
        parts += [rest(arm, pose, step, 2), move]
        pose = move.position[-1]
    return joined(*parts, rest(arm, pose, step, 2))


@pytest.mark.parametrize("step", [0.05, 0.002])
@pytest.mark.parametrize(
    "levels", [(0, 0, 0), (1e-4, 1e-3, 0.05), (0, None, None), (1e-3, None, None)]
)
def test_a_long_recording_is_cut_at_its_rests(read, task, step, levels):
    whole = noisy(there_and_back(task.arm, step), *levels)
    motions, notes = read(whole)
    assert len(motions) == 3
    for found, start in zip(motions, (2, 8, 14), strict=True):
        assert start - 1e-9 <= found.time[0] <= start + 0.21
        assert start + 1.3 <= found.time[-1] <= start + 4
        first = round(found.time[0] / step)
        assert_same(found, rows_of(whole, slice(first, first + len(found.time))))
    assert "rests were left out" in notes


@pytest.mark.parametrize("noise", [0.0, 1e-4])
def test_a_settling_tail_stays_with_its_move(read, task, noise):
    long = noisy(settle(task.arm, STARTS[0], seconds=20), noise, noise, noise)
    (found,), notes = read(long)
    assert_same(found, long)
    assert not notes


@pytest.mark.parametrize("seconds", [0.3, 3])
def test_a_move_that_is_frozen_short_of_its_goal_loses_the_freeze(read, task, seconds):
    move = settle(task.arm, STARTS[0], seconds=1.5)
    whole = joined(move, rest(task.arm, move.position[-1], 0.01, seconds))
    (found,), _ = read(Motion(whole.time, whole.position))
    assert found.time[0] == 0
    assert 1.3 < found.time[-1] <= 1.5


@pytest.mark.parametrize(
    ("before", "repeats", "noise"), [(0, 1, 0.0), (1, 1, 1e-4), (0, 2, 0.0), (1, 2, 1e-4)]
)
def test_the_rest_after_a_gentle_stop_is_no_part_of_the_move(read, task, before, repeats, noise):
    move = settle(task.arm, STARTS[0], seconds=3.5)
    parts = [rest(task.arm, STARTS[0], 0.01, 1)] * before
    parts += [move, rest(task.arm, move.position[-1], 0.01, 2)]
    motions, _ = read(noisy(joined(*parts * repeats), noise, None, None))
    assert len(motions) == repeats
    assert all(2 < found.time[-1] % (before + 5.51) - before <= 3.5 for found in motions)


def test_a_creep_at_the_end_of_a_plan_is_no_second_move(read, task):
    move = settle(task.arm, STARTS[0], step=0.05, seconds=5)
    creeping = Motion(move.time, move.position + 0.08 * np.exp(3 * (move.time[:, None] - 5)))
    measured = noisy(creeping, 1e-3, None, None)
    (found,), _ = read(measured)
    assert_same(found, measured)


def test_a_sinusoid_is_one_motion(read):
    time = 0.01 * np.arange(6000)
    wave = Motion(time, 0.5 * np.cos(0.4 * time)[:, None] * [1, -1])
    (found,), _ = read(wave)
    assert_same(found, wave)


def test_a_resting_arm_is_handed_over_as_it_is(read, task):
    still = noisy(rest(task.arm, GOAL, 0.01, 3), 1e-4, 1e-3, 1e-2)
    (found,), _ = read(still)
    assert_same(found, still)


@pytest.mark.parametrize("step", [0.1, 0.01])
def test_a_reset_of_the_simulator_starts_a_new_motion(read, task, step):
    moves = [settle(task.arm, start, step=step, seconds=2, integrator="euler") for start in STARTS]
    motions, notes = read(joined(*moves))
    for found, move in zip(motions, moves, strict=True):
        assert_same(replace(found, time=move.time), move)
    assert "position jumps: 2" in notes


def test_a_new_goal_in_mid_move_starts_a_new_motion(read, task):
    away = settle(task.arm, GOAL, STARTS[0], seconds=2.5)
    back = settle(task.arm, away.position[-1], seconds=2.5)
    (first, second), notes = read(joined(away, back))
    assert (len(first.time), len(second.time)) == (251, 251)
    assert "jump of the reference: 1" in notes


def test_a_torque_that_is_held_for_several_rows_is_no_jump(read, task):
    coarse = settle(task.arm, STARTS[0], step=0.1)
    time = 0.01 * np.arange(300)
    position = np.column_stack([np.interp(time, coarse.time, q) for q in coarse.position.T])
    motions, _ = read(Motion(time, position, None, np.repeat(coarse.effort[:-1], 10, axis=0)))
    assert len(motions) == 1


def test_time_ranges_take_the_place_of_cutting_at_rests(read, task):
    whole = there_and_back(task.arm, 0.05)
    (first, second), _ = read(whole, ranges=[parse_range("2:7.5"), parse_range(" 14.5 :")])
    assert_same(first, rows_of(whole, slice(40, 151)))
    assert_same(second, rows_of(whole, slice(290, None)))
    with pytest.raises(InputError, match=r"nothing lies in the range 30:40.* from 0 to 19.95 s"):
        read(whole, ranges=[(30, 40)])


@pytest.mark.parametrize("text", ["3", "5:2", "a:b", "1:nan", "1,5:3"])
def test_a_bad_range_is_refused(text):
    with pytest.raises(InputError, match=f"range '{text}'"):
        parse_range(text)


def test_each_piece_of_a_file_keeps_that_file_s_goal(tmp_path, motion):
    task = make_sample_task(reference={"goals": [list(GOAL), [0.0, 0.0]]})
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    paths[0].write_text(csv_text(rows_of(motion, np.r_[:50, 80:301])))
    paths[1].write_text(csv_text(settle(task.arm, GOAL, (0, 0))))
    motions = read_motions(paths, task)
    assert [m.reference.position.tolist() for m in motions] == [list(GOAL), list(GOAL), [0, 0]]
    assert [m.label for m in motions] == ["a.csv, 0.00 to 0.49 s", "a.csv, 0.80 to 3.00 s", "b.csv"]


def test_a_file_that_is_given_twice_counts_once(tmp_path, task, motion):
    (tmp_path / "a.csv").write_text(csv_text(motion))
    assert len(read_motions([tmp_path / "a.csv"] * 2, task)) == 1


def test_a_joint_that_meets_its_stop_ends_a_motion(read):
    task = make_sample_task("ur5", reference={"goal": [0.0] * 6})
    time, position = 0.01 * np.arange(301), np.zeros((301, 6))
    position[:, 2] = task.arm.upper_limit[2] - 0.4 * np.maximum(np.abs(time - 1.5) - 0.1, 0) ** 2
    (before, after), notes = read(Motion(time, position), task)
    assert before.time[-1] < 1.4 and after.time[0] > 1.6
    assert "position limit" in notes
    leaving = rows_of(Motion(time, position), np.s_[160:])
    assert_same(read(leaving, task)[0][0], leaving)
