"""The `inspect` command, and `learn` on recordings with faults."""

import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from sample_recordings import (
    GOAL,
    csv_text,
    joint_states,
    make_sample_task,
    rows_of,
    tracking_messages,
    typestore,
    write_bag,
)

from arm_core.errors import InputError
from arm_core.inputs import parse_yaml
from arm_core.model.motion import Motion
from arm_core.optimal.planner import plan
from arm_core.recordings.recording import read_motions
from arm_core.task_file import load_task, task_text
from arm_learning.cli.main import main
from arm_learning.recorded_tasks import task_for_recordings


def text_message(topic, text):
    return topic, 0.0, typestore().types["std_msgs/msg/String"](text)


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments, status=0):
        assert main(["inspect", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return inspect


@pytest.fixture
def bag(tmp_path, motion):
    states = joint_states(rows_of(motion, np.r_[:100, 150:301]), ["shoulder", "elbow"])
    return write_bag(tmp_path / "bag", [text_message("/chatter\x1b[2J", "hello"), *states])


def test_it_lists_topics_joints_rates_gaps_and_motions(inspect, bag):
    topics = inspect(bag, "--json")["topics"]
    assert [topic["messages"] for topic in topics.values()] == [1, 251]
    states = topics["/joint_states"]
    assert states["joints"] == ["shoulder", "elbow"]
    assert states["rate"] == pytest.approx(100)
    assert states["gaps"] == [pytest.approx({"start": 0.99, "end": 1.5})]
    assert [motion["samples"] for motion in states["motions"]] == [100, 151]
    text = inspect(bag)
    assert all(part in text for part in ("Joints: shoulder, elbow", "0.990:1.500", "Motions: 2"))
    assert "\x1b" not in text


def test_with_a_task_it_checks_the_effort(inspect, tmp_path, task, motion):
    (tmp_path / "task.yaml").write_text(task_text(task))
    (tmp_path / "a.csv").write_text(csv_text(replace(motion, effort=motion.effort / 10)))
    assert "motor current" in inspect(tmp_path / "a.csv", "--task", tmp_path / "task.yaml")


def test_what_would_stop_learning_is_listed_as_a_problem(inspect, tmp_path, motion):
    (tmp_path / "a.csv").write_text(csv_text(replace(motion, time=0 * motion.time)))
    found = inspect(tmp_path / "a.csv", "--json")
    assert found["topics"]["csv"]["messages"] == 301
    assert "stands still" in found["problems"][0]
    assert "No such file" in inspect(tmp_path / "absent", status=2)


def test_the_starter_task_takes_the_robot_from_the_bag(inspect, tmp_path, task, motion):
    three = Motion(motion.time, motion.position[:, [1, 0, 0]])
    states = joint_states(three, ["elbow", "shoulder", "wheel: {x}"])
    bag = write_bag(tmp_path / "bag", [text_message("/robot_description", task.arm.urdf), *states])
    inspect(bag, "--write-task", tmp_path / "new" / "task.yaml")
    starter = load_task(tmp_path / "new" / "task.yaml")
    assert starter.arm.joints == ("shoulder", "elbow")
    assert not starter.references and not starter.goal_per_motion
    assert np.array_equal(read_motions(bag, starter)[0].position, motion.position)
    assert "exists" in inspect(bag, "--write-task", tmp_path / "new" / "task.yaml", status=2)


def test_the_starter_task_names_a_cost_only_for_our_controller(inspect, tmp_path, motion, bag):
    inspect(bag, "--write-task", tmp_path / "shown.yaml", "--robot", "two_link")
    assert set(parse_yaml((tmp_path / "shown.yaml").read_text())) == {"robot", "joints"}
    goals = np.tile(GOAL, (301, 1))
    ticks = tracking_messages(motion, (goals, 0 * goals, 0 * goals), [1] * 301)
    ours = write_bag(tmp_path / "ours", [("/tracking", tick.time, tick) for tick in ticks])
    inspect(ours, "--write-task", tmp_path / "ours.yaml", "--robot", "two_link")
    assert len(load_task(tmp_path / "ours.yaml").cost.names) == 6


def test_joints_that_do_not_affect_each_other_share_their_torque_weight(
    inspect, tmp_path, task, motion
):
    side_by_side = re.sub(
        r'(name="elbow".*?<parent link=")\w+', r"\1base", task.arm.urdf, count=1, flags=re.S
    )
    (tmp_path / "two.urdf").write_text(side_by_side)
    ticks = tracking_messages(motion, [0 * motion.position] * 3, [1] * 301)
    ours = write_bag(tmp_path / "ours", [("/tracking", tick.time, tick) for tick in ticks])
    inspect(ours, "--write-task", tmp_path / "task.yaml", "--robot", tmp_path / "two.urdf")
    assert len(load_task(tmp_path / "task.yaml").cost.names) == 5


def test_a_bag_s_description_is_data(inspect, tmp_path, task, motion):
    program = f"""xmlns:xacro="x" version="1.0" note="${{open('{tmp_path}/ran', 'w')}}" """
    urdf = task.arm.urdf.replace("<robot ", f"<robot {program}")
    bag = write_bag(
        tmp_path / "bag", [text_message("/robot_description", urdf), *joint_states(motion)]
    )
    inspect(bag, "--write-task", tmp_path / "task.xacro")
    assert (tmp_path / "task.urdf").read_text() == urdf
    assert load_task(tmp_path / "task.xacro").arm.dof == 2
    assert not (tmp_path / "ran").exists()


def test_a_task_can_take_its_robot_from_the_bag(inspect, tmp_path, task, motion, bag):
    (path := tmp_path / "task.yaml").write_text("robot: robot_description")
    robots = [
        text_message(f"/{side}/robot_description", task.arm.urdf.replace("elbow", side))
        for side in ("left", "right")
    ]
    one = write_bag(tmp_path / "one", robots[:1])
    both = write_bag(tmp_path / "both", robots)
    assert task_for_recordings(path, [bag, one]).arm.joints == ("shoulder", "left")
    assert task_for_recordings(path, both, "right/joint_states").arm.joints[1] == "right"
    assert "several robots" in inspect(both, "--task", path, status=2)
    assert "no recording holds" in inspect(bag, "--task", path, status=2)


def test_what_is_no_file_is_refused_at_once(inspect, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe" in inspect(tmp_path / "pipe", status=2)
    assert "too long" in inspect(tmp_path / ("x" * 5000), status=2)


def test_the_starter_task_takes_a_robot_that_is_given(inspect, tmp_path, bag):
    inspect(bag, "--write-task", tmp_path / "task.yaml", "--robot", "two_link")
    assert load_task(tmp_path / "task.yaml").arm.joints == ("shoulder", "elbow")
    refusal = inspect(bag, "--write-task", tmp_path / "b.yaml", "--robot", "ur5", status=2)
    assert "not among the recorded" in refusal


def test_a_recording_with_many_faults_gives_the_true_weights(tmp_path):
    weights = np.array([1.0, 2, 30, 20, 3, 4])
    task = make_sample_task(integrator="euler", step=0.05, model_uncertainty=0)
    rng, entries = np.random.default_rng(0), []
    for index, start in enumerate([(3.6, 0.6), (1.8, 0.3), (0.2, -1.4)]):
        best = plan(task.with_weights(weights), np.array([*start, 0, 0]), 2.0).motion
        best = rows_of(best, np.r_[:20, 23:41])
        wrapped = np.degrees((best.position + np.pi) % (2 * np.pi) - np.pi)[:, ::-1]
        faulty = Motion(
            best.time + 10 * index,
            wrapped,
            np.degrees(best.velocity)[:, ::-1],
            0 * best.effort,
        )
        stamps = faulty.time + 100 + rng.uniform(-0.005, 0.005, len(best.time))
        entries += joint_states(faulty, ["elbow", "shoulder"], stamps=stamps)
    (tmp_path / "task.yaml").write_text(task_text(task))
    bag = write_bag(tmp_path / "bag", entries, "sqlite3", "file")
    assert (
        main(["learn", str(tmp_path / "task.yaml"), str(bag), "--out", str(tmp_path / "out")]) == 0
    )
    learned = json.loads((tmp_path / "out" / "result.json").read_text())["weights"]
    np.testing.assert_allclose(list(learned.values()), weights, rtol=1e-5)


def test_a_joint_that_is_always_nan_is_set_aside_or_named(inspect, tmp_path, task, motion):
    def bag_with(name, columns, joints):
        position = np.column_stack([motion.position, np.full(len(motion.time), np.nan)])
        states = joint_states(Motion(motion.time, position[:, columns]), joints)
        return write_bag(tmp_path / name, states)

    found = inspect(bag_with("extra", [0, 1, 2], ["shoulder", "elbow", "wheel"]), "--json")
    assert found["topics"]["/joint_states"]["motion_joints"] == ["shoulder", "elbow"]
    assert not found["problems"]
    with pytest.raises(InputError, match="every position of joint 'elbow'"):
        read_motions(bag_with("ours", [0, 2], ["shoulder", "elbow"]), task)
