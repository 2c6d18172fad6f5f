"""Finding demonstrations in recordings as people make them, and sorting them into groups."""

from itertools import pairwise

import numpy as np
import pytest

import arm_learning as al
from ioc_agents.people import find_demonstrations
from ioc_agents.people.grouping import find_groups, signature
from testbed.people import hesitant, load, path_error, reach, session

TASK = al.make_task({"robot": "two_link"})
START, GOAL = np.array([-0.5, 0.4]), np.array([0.6, 1.0])
ARC = np.array([[-0.2, 0.35], [0.1, 0.1]])


def shown(count, random, bends=ARC, start=START, goal=GOAL):
    return [
        reach(*random.normal([start, goal], 0.02), 3, random.normal(bends, 0.01))
        for _ in range(count)
    ]


def joined(*motions):
    """One motion after the other, with a second's rest between."""
    return session(motions, np.random.default_rng(0))[0]


def assert_used(result, spans):
    found = [result.demonstrations[i].time[[0, -1]] for i in result.fit.used]
    np.testing.assert_allclose(found, spans, atol=0.75)


@pytest.mark.parametrize(
    ("rate", "noise", "retrace"), [(10, 1e-4, False), (100, 0, True), (1000, 2e-3, False)]
)
@pytest.mark.parametrize("count", [2, 5])
def test_pauses_inside_are_not_taken_for_the_rests_between(rate, noise, retrace, count):
    random = np.random.default_rng(count)
    motions = shown(count, random)
    recording, spans = session([hesitant(m, random) for m in motions], random, rate, noise, retrace)
    result = al.learn(TASK, [recording])
    assert_used(result, spans)
    assert len(result.demonstrations) == 2 * count - 1
    assert (
        path_error(result.predict(START, GOAL).position, reach(START, GOAL, 3, ARC).position) < 0.02
    )


def test_a_straight_way_there_is_not_averaged_with_the_way_back():
    random = np.random.default_rng(0)
    recording, spans = session(shown(3, random, 0 * ARC), random)
    there, back = (al.learn(TASK, [recording], group=group) for group in (None, 2))
    assert_used(there, spans)
    np.testing.assert_allclose(there.predict().position[[0, -1]], [START, GOAL], atol=0.05)
    np.testing.assert_allclose(back.predict().position[[0, -1]], [GOAL, START], atol=0.05)


def test_pushes_to_and_fro_are_two_groups_though_their_ends_differ():
    poses = np.array([[0, 0], [0.3, 0.01], [0.06, 0], [0.5, 0.02]])
    recording, _ = session([reach(a, b, 1.5) for a, b in pairwise(poses)], np.random.default_rng(0))
    assert al.learn(TASK, [recording]).fit.groups == [[0, 2], [1]]


def test_the_moves_from_and_to_a_parking_place_are_no_demonstrations():
    random, park = np.random.default_rng(1), np.array([1.5, -0.5])
    motions = shown(4, random)
    moves = [
        reach(park, motions[0].position[0], 2),
        *motions,
        reach(motions[-1].position[-1], park, 2),
    ]
    recording, spans = session(moves, random)
    assert_used(al.learn(TASK, [recording]), spans[1:-1])


def test_a_closed_path_needs_no_move_back():
    random = np.random.default_rng(2)
    loops = [reach(START, START, 3, random.normal([[0.6, 0], [0, 0.3]], 0.01)) for _ in range(4)]
    recording, spans = session([hesitant(loop, random, 1) for loop in loops], random)
    assert_used(al.learn(TASK, [recording]), spans)


@pytest.mark.parametrize("one_recording", [False, True])
def test_a_stop_that_every_demonstration_makes_is_part_of_the_task(one_recording):
    random, motions = np.random.default_rng(3), []
    for _ in range(4):
        start, grasp, goal = random.normal([START, [0.1, -0.4], GOAL], 0.01)
        legs = reach(start, grasp, 2), reach(grasp, grasp, 0.8), reach(grasp, goal, 2)
        position = np.vstack([leg.position for leg in legs])
        motions.append(al.Motion(0.01 * np.arange(len(position)), position))
    result = al.learn(TASK, [session(motions, random)[0]] if one_recording else motions)
    assert len(result.fit.used) == 4
    predicted = result.predict()
    np.testing.assert_allclose(predicted.position[[0, -1]], [START, GOAL], atol=0.03)
    at_grasp = np.linalg.norm(predicted.position - [0.1, -0.4], axis=1) < 0.03
    assert np.ptp(predicted.time[at_grasp]) > 1.2


def test_steps_that_each_file_shows_once_are_one_demonstration():
    random, files = np.random.default_rng(9), []
    for _ in range(4):  # carry, tilt, and tilt back
        start, cup = random.normal([START, [0.8, 0.4]], 0.02)
        poses = start, cup, np.add(cup, [0, 1.5]), cup
        files.append(joined(*(reach(a, b, 1.5) for a, b in pairwise(poses))))
    result = al.learn(TASK, files)
    assert (len(result.demonstrations), len(result.fit.used)) == (4, 4)
    path = result.predict().position
    np.testing.assert_allclose(path[[0, -1]], [START, [0.8, 0.4]], atol=0.04)
    assert path[:, 1].max() == pytest.approx(1.9, abs=0.06)


def test_a_pause_near_the_common_goal_is_not_taken_for_the_start():
    random, motions = np.random.default_rng(12), []
    for angle in (0, 2.5, 5, 1.2, 3.8, 6):
        start = GOAL + random.uniform(0.5, 0.8) * np.array([np.cos(angle), np.sin(angle)])
        near, goal = random.normal([GOAL + 0.08, GOAL], 0.01)
        legs = reach(start, near, 2, ARC / 2), reach(near, near, 0.8), reach(near, goal, 0.7)
        position = np.vstack([leg.position for leg in legs])
        motions.append(al.Motion(0.01 * np.arange(len(position)), position))
    recording, spans = session(motions, random)
    assert_used(al.learn(TASK, [recording]), spans)


def test_a_place_that_each_demonstration_passes_twice_does_not_halve_it():
    random, poses = np.random.default_rng(13), [START]
    for _ in range(4):  # carry, tilt, tilt back, and return
        start, cup = random.normal([START, [0.8, 0.4]], 0.02)
        poses += [cup, np.add(cup, [0, 1.5]), cup, start]
    result = al.learn(TASK, [joined(*(reach(a, b, 1.5) for a, b in pairwise(poses)))])
    assert len(result.fit.used) == 4
    assert result.predict().position[:, 1].max() == pytest.approx(1.9, abs=0.06)


def test_a_recording_in_which_the_arm_only_rests_is_named():
    random = np.random.default_rng(10)
    resting = al.Motion(0.01 * np.arange(200), np.tile(START, (200, 1)), label="idle")
    result = al.learn(TASK, [session(shown(2, random), random)[0], resting, *shown(1, random)])
    assert list(result.notes) == ["idle: left out, because the arm rests throughout"]


@pytest.mark.parametrize("seed", range(3))
def test_bent_moves_from_all_around_a_goal_are_not_averaged_with_the_moves_back(seed):
    random = np.random.default_rng(seed)
    angles = random.permutation(np.linspace(0, 5.5, 7))
    starts = GOAL + random.uniform(0.2, 0.5, (7, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    there = [reach(s, random.normal(GOAL, 0.06), 3, random.normal(2 * ARC, 0.12)) for s in starts]
    back = [reach(a.position[-1], b.position[0], 2) for a, b in pairwise(there)]
    moves = [*(move for pair in zip(there, back, strict=False) for move in pair), there[-1]]
    used = al.learn(TASK, moves).fit.used
    assert len(used) > 4 and all(index % 2 == 0 for index in used)


@pytest.mark.parametrize("first", range(6))
def test_real_pours_are_not_averaged_with_the_moves_back(public_data, first):
    task, pours = load(public_data / "people/kuka/pouring")
    recording, spans = session(pours[first : first + 6], np.random.default_rng(first))
    result = al.learn(task, [recording])
    middles = [result.demonstrations[i].time.mean() for i in result.fit.used]
    assert len(middles) >= 5
    assert all(any(start < middle < end for start, end in spans) for middle in middles)


@pytest.mark.parametrize("robot", ["two_link", "ur5"])
@pytest.mark.parametrize("seed", range(4))
def test_unrelated_reaches_are_one_style(robot, seed):
    task, random = al.make_task({"robot": robot}), np.random.default_rng(seed)
    poses = random.uniform(-1.2, 1.2, (7 + seed, task.arm.dof))
    poses = poses[np.linalg.norm(np.diff(poses, axis=0, prepend=9), axis=1) > 0.2]  # no twitches
    *known, new = (reach(a, b, 2) for a, b in pairwise(poses))
    recording, spans = session(known, random, rate=10)
    result = al.learn(task, [recording])
    assert_used(result, spans)
    assert path_error(result.predict(*poses[-2:]).position, new.position) < 0.02


def test_a_move_under_way_is_withheld_from_a_growing_recording():
    random = np.random.default_rng(4)
    recording, spans = session(shown(3, random), random)
    for end, count in ((spans[0, 0] + 1.5, 0), (spans[2, 0] + 1.5, 4), (np.inf, 5)):
        rows = recording.time < end
        part = al.Motion(recording.time[rows], recording.position[rows])
        assert len(find_demonstrations([part], growing=True)) == count


def test_the_first_route_that_was_shown_twice_is_learned():
    random = np.random.default_rng(5)
    (once,), left, right = shown(1, random, 3 * ARC), shown(3, random), shown(4, random, -ARC)
    motions = [once, left[0], *right[:2], *left[1:], *right[2:]]
    result = al.learn(TASK, motions)
    assert (result.fit.groups, result.fit.group) == ([[0], [1, 4, 5], [2, 3, 6, 7]], 2)
    for group, bends in ((2, ARC), (3, -ARC)):
        predicted = al.learn(TASK, motions, group=group).predict(START, GOAL)
        assert path_error(predicted.position, reach(START, GOAL, 3, bends).position) < 0.02
    with pytest.raises(al.InputError, match="no group 4; choose one from 1 to 3"):
        al.learn(TASK, motions, group=4)


@pytest.mark.parametrize(("slide", "bend", "scatter"), [(True, 0.04, 0.003), (False, 0.1, 0.01)])
def test_routes_that_differ_in_one_joint_are_not_averaged(slide, bend, scatter):
    random, units = np.random.default_rng(11), np.array([0.03, 0.03, scatter])
    paths = [
        reach(*random.normal([[0, 0, 0], [1.5, 1, 0]], units), 2, [random.normal(over, units)])
        for over in [[0, 0, bend], [0, 0, -bend]] * 3
    ]
    signatures = np.array([signature(path.position) for path in paths])
    groups = find_groups(signatures, np.full(6, 1.8), np.array([False, False, slide]))
    assert groups == [[0, 2, 4], [1, 3, 5]]


def test_two_tasks_in_one_recording_are_both_found():
    random = np.random.default_rng(8)
    motions = shown(4, random) + shown(3, random, -ARC, [-1.5, -0.5], [0, -1])
    recording, spans = session([hesitant(motion, random) for motion in motions], random)
    first = al.learn(TASK, [recording])
    assert_used(first, spans[:4])
    (group,) = [i for i, members in enumerate(first.fit.groups, 1) if 8 in members]
    assert_used(al.learn(TASK, [recording], group=group), spans[4:])


def test_strokes_with_no_rest_between_get_a_hint():
    time = np.linspace(0, 10, 1001)
    strokes = al.Motion(time, np.outer(np.abs(time % 2 - 1), [1, 0.5]))
    assert "--range" in al.learn(TASK, [strokes]).text()


def test_two_routes_shown_once_each_are_not_averaged():
    random = np.random.default_rng(6)
    assert al.learn(TASK, shown(1, random) + shown(1, random, -ARC)).fit.used == [0]


@pytest.mark.parametrize("count", [3, 4, 9])
@pytest.mark.parametrize("slip", ["knock", "shake", "detour"])
def test_a_fumble_is_left_out_and_named(count, slip):
    motions = shown(count, np.random.default_rng(count))
    phase = motions[0].time / 3
    stray = {
        "knock": 0.35 * np.exp(-(((phase - 0.5) / 0.06) ** 2)),
        "shake": 0.25 * np.sin(12 * np.pi * phase) * np.sin(np.pi * phase),
        "detour": 0.4 * np.sin(np.pi * phase) ** 2,
    }[slip]
    motions[0] = al.Motion(
        motions[0].time, motions[0].position + np.outer(stray, [-0.5, 1]), label="oops"
    )
    result = al.learn(TASK, motions)
    assert result.fit.used == list(range(1, count))
    assert any("fumbled" in line and "oops" in line for line in result.text().splitlines())


def test_a_demonstration_that_was_broken_off_is_left_out():
    random = np.random.default_rng(7)
    motions = shown(5, random)
    half = motions[0].position[:150]
    slowing = reach(np.zeros(1), np.full(1, 149), 2).position[:, 0].round().astype(int)
    motions[0] = al.Motion(0.01 * np.arange(201), half[slowing])
    recording, spans = session(motions, random)
    assert_used(al.learn(TASK, [recording]), spans[1:])
