"""The controller's messages give the same motions live and from a bag."""

from dataclasses import replace

import numpy as np
import pytest
from sample_recordings import (
    GOAL,
    assert_same,
    joined,
    joint_states,
    rest,
    rows_of,
    settle,
    tracking_messages,
)

from arm_core.model.references import Sinusoid
from arm_core.recordings import tracking
from arm_core.recordings.messages import Block, read_streams
from arm_core.recordings.source import TRACKING, Notes

JOINTS = ("shoulder", "elbow")
WAVE = Sinusoid([0, 0], [0.5, 0.3], [2, 3], [0, 1])
NUMBERS = np.repeat([0, 1, 0, 2, 3, 0], [20, 100, 30, 70, 71, 10])


@pytest.fixture
def messages(motion):
    return tracking_messages(motion, WAVE.at(motion.time), NUMBERS)


def entries(messages):
    return [("/some/robot/tracking", message.time, message) for message in messages]


def collect(messages, collector=None):
    collector = collector or tracking.Collector(JOINTS)
    return [motion for message in messages for motion in collector.add(message)]


def test_each_demonstration_becomes_a_motion_with_its_reference(messages, motion):
    motions = collect(messages)
    assert [m.label for m in motions] == [f"demonstration {number}" for number in (1, 2, 3)]
    for number, found in enumerate(motions, start=1):
        assert_same(found, rows_of(motion, number == NUMBERS), 1e-14)
        times = np.linspace(found.time[0], found.time[-1], 333)
        np.testing.assert_allclose(found.reference.at(times), WAVE.at(times), atol=1e-7)
        np.testing.assert_allclose(found.reference.at(times[5]), WAVE.at(times[5]), atol=1e-7)


@pytest.mark.parametrize("lost", [[], [40, 90, *range(170, 180)]], ids=["whole", "with losses"])
def test_a_bag_gives_exactly_what_the_live_agents_get(read, messages, motion, lost):
    messages = [message for message in messages if message.tick not in lost]
    offline, notes = read([*joint_states(motion), *entries(messages)])
    live = collect(messages)
    assert len(live) == (4 if lost else 3)
    for ours, theirs in zip(offline, live, strict=True):
        assert_same(ours, theirs)
        assert np.array_equal(ours.reference.at(ours.time), theirs.reference.at(ours.time))
    assert ("the recording lacks: 12" in notes) == bool(lost)


def test_a_torque_is_held_over_a_lost_state(messages, motion):
    collector = tracking.Collector(JOINTS)
    first = collect(messages[:40] + messages[41:], collector)[0]
    np.testing.assert_allclose(first.effort[19:21], motion.effort[[39, 39]], atol=1e-10)
    np.testing.assert_allclose(first.position, motion.position[20:120], atol=1e-6)
    assert collector.take_notes() == ["missing samples filled in by interpolation: 1"]
    assert not collector.take_notes()


def test_joint_states_can_be_asked_for(read, messages, motion):
    (found,), _ = read([*joint_states(motion), *entries(messages)], topic="joint_states")
    assert found.reference is None
    assert_same(found, motion, 1e-12)


def test_without_numbers_it_is_cut_at_rests_and_jumps_of_the_reference(read, task):
    away = settle(task.arm, GOAL, (0.2, 0.1), seconds=1)
    back = settle(task.arm, away.position[-1], seconds=1)
    whole = joined(rest(task.arm, GOAL, 0.01, 2), away, back)
    goals = np.repeat([GOAL, (0.2, 0.1), GOAL], [200, 101, 101], axis=0)
    motions, _ = read(entries(tracking_messages(whole, (goals, 0 * goals, 0 * goals), [0] * 402)))
    for found, move, goal in zip(motions, (away, back), ((0.2, 0.1), GOAL), strict=True):
        assert_same(replace(found, time=move.time), move, 1e-14)
        np.testing.assert_allclose(found.reference.at(found.time)[0], [goal] * 101)


def test_a_collector_gives_the_joints_in_the_task_s_order(messages, motion):
    found = collect(messages, tracking.Collector(JOINTS[::-1]))[1]
    assert np.array_equal(found.position, motion.position[NUMBERS == 2][:, ::-1])


def test_malformed_messages_are_left_out(messages):
    messages[30].torque = np.zeros(1)
    messages[50].name = ["other", "joints"]
    messages[70].velocity = np.full(2, np.nan)
    collector = tracking.Collector(JOINTS)
    motions = collect(messages, collector)
    assert collector.rejected == 2
    assert all(np.isfinite([m.position, m.velocity, m.effort]).all() for m in motions)


def test_an_endless_demonstration_comes_in_bounded_pieces(read, motion, monkeypatch):
    monkeypatch.setattr(tracking, "MAX_DEMONSTRATION_TICKS", 100)
    messages = tracking_messages(motion, WAVE.at(motion.time), [1] * 301)
    for motions in (collect(messages), read(entries(messages))[0]):
        assert [len(found.time) for found in motions] == [100, 100, 100]


@pytest.mark.ros
def test_the_generated_message_is_decoded(messages):
    serialization = pytest.importorskip("rclpy.serialization")
    from arm_learning.msg import Tracking

    vectors = {name: getattr(messages[25], name).tolist() for name in tracking.VECTORS}
    message = Tracking(tick=25, time=0.25, demonstration=1, name=list(JOINTS), **vectors)
    block = Block.of([serialization.serialize_message(message)], [0])
    (stream,) = read_streams([(block, False)], TRACKING, 1, (), Notes())
    for name in (*tracking.FIELDS, "tick"):
        assert np.array_equal(stream.values[name][0], getattr(message, name))
