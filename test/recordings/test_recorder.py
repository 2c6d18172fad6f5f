"""The recorder writes standard bags, and owns up to what is missing from them."""

import resource
import signal
import subprocess
import sys
import time
import uuid

import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from sample_recordings import JOINT_STATE, assert_same, joint_states, typestore

from arm_core.errors import InputError
from arm_core.inputs import parse_yaml
from arm_core.recorder.writer import Arrival, Recorder, TopicDescription
from arm_core.recordings.recording import open_recording, read_recordings
from arm_core.recordings.source import Notes


def states_recorder(folder, publishers=1):
    recorder = Recorder(folder)
    definition = typestore().generate_msgdef(JOINT_STATE, ros_version=2)[0]
    recorder.found(TopicDescription("/joint_states", JOINT_STATE, definition), publishers)
    return recorder


def arrivals(motion):
    return [
        Arrival(
            10**9 + k, topic, bytes(typestore().serialize_cdr(message, JOINT_STATE)), 1, k + 1, b"a"
        )
        for k, (topic, _, message) in enumerate(joint_states(motion))
    ]


def deserialised(bag):
    """By topic, with nothing but the definitions inside the bag."""
    found = {}
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            found.setdefault(connection.topic.rpartition("/")[2], []).append(message)
    return found


def test_the_bag_opens_in_other_readers_both_open_and_closed(tmp_path, task, motion):
    recorder = states_recorder(tmp_path / "bag")
    messages = arrivals(motion)
    for count in (100, 301):
        recorder.write(messages[recorder.bag.counts["/joint_states"] : count])
        recorder.bag.flush()
        assert len(deserialised(tmp_path / "bag")["joint_states"]) == count
    recorder.close()
    assert deserialised(tmp_path / "bag")["joint_states"][7].position[1] == motion.position[7, 1]
    with (tmp_path / "bag" / "bag_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        assert reader.get_summary().statistics.message_count == 301
        assert [m.data for _, _, m in reader.iter_messages()] == [m.data for m in messages]
    found = read_recordings(tmp_path / "bag", task)
    assert_same(*found.motions, motion, 1e-12)
    assert not found.notes


def test_drops_are_counted_and_follow_the_bag_to_its_reader(tmp_path, task, motion):
    recorder = states_recorder(tmp_path / "bag")
    messages = arrivals(motion)
    recorder.write(messages[5:100] + messages[107:])
    recorder.close()
    assert "289 messages, 7 dropped, 5 published before" in recorder.account(by_topic=False)
    assert "7 of 296 messages were dropped" in read_recordings(tmp_path / "bag", task).notes[0]


@pytest.mark.parametrize("identities", [(b"a", b"b"), (b"", b"")], ids=["named", "anonymous"])
def test_two_publishers_are_counted_apart(tmp_path, identities):
    recorder = states_recorder(tmp_path / "bag", publishers=2)
    for k in range(1, 100):
        numbers = (k, 500 + k) if k != 50 else (k,)
        recorder.write(
            Arrival(k, "/joint_states", b"", k, *x) for x in zip(numbers, identities, strict=False)
        )
    recorder.close()
    assert recorder.dropped("/joint_states") == 1


def test_a_middleware_without_numbers_is_not_said_to_drop_nothing(tmp_path):
    recorder = states_recorder(tmp_path / "bag")
    recorder.write([Arrival(1, "/joint_states", b"")])
    recorder.close()
    assert "drops cannot be counted" in recorder.account(by_topic=False)


def test_a_message_that_was_sent_again_keeps_its_place(tmp_path, motion):
    recorder, messages = states_recorder(tmp_path / "bag"), arrivals(motion)
    for late in (7, 99):
        messages[late] = messages[late]._replace(received=10**9 + late + 50)
    recorder.write(messages[:100])
    recorder.write(messages[100:])
    recorder.close()
    found = deserialised(tmp_path / "bag")["joint_states"]
    assert [message.position[0] for message in found] == motion.position[:, 0].tolist()


def test_playing_the_bag_publishes_on_no_topic_that_a_node_obeys(tmp_path):
    obeyed = {
        "/effort_controller/commands": "std_msgs/msg/Float64MultiArray",
        "/my_driver/torques": "std_msgs/msg/Float64MultiArray",
        "/arm/joint_trajectory": "trajectory_msgs/msg/JointTrajectory",
        "/robot_joint_commands": JOINT_STATE,
        "/heartbeat": "arm_learning/msg/Heartbeat",
        "/guard": "arm_learning/msg/GuardStatus",
        "/agent_0/consensus": "arm_learning/msg/Consensus",
    }
    kept = {
        "/joint_states": JOINT_STATE,
        "/tracking": "arm_learning/msg/Tracking",
        "/joint_trajectory/received": "trajectory_msgs/msg/JointTrajectory",
    }
    recorder = Recorder(tmp_path / "bag")
    for name, kind in (obeyed | kept).items():
        recorder.found(TopicDescription(name, kind, ""), 1)
        recorder.write([Arrival(1, name, b"")])
    recorder.close()
    expected = {f"{name}/recorded" for name in obeyed} | set(kept)
    with (tmp_path / "bag" / "bag_0.mcap").open("rb") as file:
        assert {channel.topic for _, channel, _ in make_reader(file).iter_messages()} == expected
    metadata = parse_yaml((tmp_path / "bag" / "metadata.yaml").read_text())
    listed = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    assert {topic["topic_metadata"]["name"] for topic in listed} == expected


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(InputError, match="overwrites nothing"):
            Recorder(place)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Rig:
    """A node of the test's own, and the `record` command in the same namespace."""

    def __init__(self, rclpy, folder):
        self.namespace, self.bag = f"/test_{uuid.uuid4().hex}", folder / "my bag"
        self.context = rclpy.Context()
        self.context.init()
        self.node = rclpy.create_node("driver", namespace=self.namespace, context=self.context)
        self.process = None

    def record(self, *options):
        command = [sys.executable, "-m", "arm_learning", "record", "--out", str(self.bag), *options]
        command += ["--namespace", self.namespace]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def count(self, topic):
        try:
            with open_recording(self.bag, Notes()) as source:
                return source.topics[f"{self.namespace}/{topic}"].messages
        except (InputError, KeyError):
            return 0

    def publish_until_recorded(self, publisher, topic, message):
        wait_for(lambda: publisher.publish(message) or self.count(topic) or self.process.poll())
        assert self.process.returncode is None, self.process.stdout.read()

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.process.communicate(timeout=60)[0]


@pytest.fixture
def rig(tmp_path):
    rig = Rig(pytest.importorskip("rclpy"), tmp_path)
    yield rig
    if rig.process:
        rig.process.kill()
        rig.process.wait()
        rig.process.stdout.close()
    rig.node.destroy_node()
    rig.context.shutdown()


def state(value):
    from sensor_msgs.msg import JointState

    return JointState(name=["shoulder"], position=[float(value)])


@pytest.mark.ros
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_burst_just_before_the_signal_is_recorded_in_full(rig, number):
    from arm_learning.msg import Tracking
    from rclpy.duration import Duration

    states = rig.node.create_publisher(type(state(0)), "joint_states", 5000)
    ticks = rig.node.create_publisher(Tracking, "tracking", 5000)
    rig.record()
    rig.publish_until_recorded(states, "joint_states", state(-1))
    rig.publish_until_recorded(ticks, "tracking", Tracking())
    for k in range(2000):
        states.publish(state(k))
        ticks.publish(Tracking(tick=k + 1))
    assert all(publisher.wait_for_all_acked(Duration(seconds=60)) for publisher in (states, ticks))
    output = rig.stop(number)
    assert rig.process.returncode == 0, output
    assert "Warning" not in output
    found = deserialised(rig.bag)
    assert [m.position[0] for m in found["joint_states"][-2000:]] == list(range(2000))
    assert [m.tick for m in found["tracking"][-2000:]] == list(range(1, 2001))


@pytest.mark.ros
def test_a_killed_recorder_loses_at_most_its_last_second(rig):
    publisher = rig.node.create_publisher(type(state(0)), "joint_states", 5000)
    rig.record()
    rig.publish_until_recorded(publisher, "joint_states", state(-1))
    sent, start = [], time.monotonic()
    while time.monotonic() < start + 2.5:
        publisher.publish(state(len(sent)))
        sent.append(time.monotonic())
        time.sleep(0.002)
    killed = time.monotonic()
    rig.stop(signal.SIGKILL)
    kept = [m.position[0] for m in deserialised(rig.bag)["joint_states"] if m.position[0] >= 0]
    assert kept == list(range(len(kept)))
    assert killed - sent[len(kept) - 1] < 1


@pytest.mark.ros
def test_a_duration_counts_from_the_first_message(rig):
    rig.record("--duration", "1")
    assert "Recording to" in rig.process.stdout.readline()
    time.sleep(1.5)
    publisher = rig.node.create_publisher(type(state(0)), "joint_states", 100)
    wait_for(lambda: publisher.publish(state(0)) or rig.process.poll() is not None)
    assert rig.process.returncode == 0
    assert rig.count("joint_states")


@pytest.mark.ros
def test_by_default_it_finds_a_driver_s_states_and_leaves_other_topics_alone(rig):
    from std_msgs.msg import String
    from trajectory_msgs.msg import JointTrajectory

    other = rig.node.create_publisher(String, "chatter", 1)
    once = rig.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    publisher = rig.node.create_publisher(type(state(0)), "franka/measured", 10)
    rig.record()
    rig.publish_until_recorded(publisher, "franka/measured", state(0))
    assert not other.get_subscription_count()
    assert not once.get_subscription_count()  # it would send before the controller had matched
    rig.stop()
    assert list(deserialised(rig.bag)) == ["measured"]


@pytest.mark.ros
def test_each_publisher_s_qos_is_matched(rig):
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from std_msgs.msg import String

    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    rig.node.create_publisher(String, "label", latched).publish(String(data="before"))
    reliable = rig.node.create_publisher(type(state(0)), "joint_states", 100)
    hasty = rig.node.create_publisher(type(state(0)), "joint_states", qos_profile_sensor_data)
    rig.record("--topic", "joint_states", "--topic", "label", "--topic", "/no/such/topic")
    rig.publish_until_recorded(hasty, "joint_states", state(-1))
    wait_for(lambda: rig.count("label") and reliable.get_subscription_count() == 2)
    for k in range(50):
        reliable.publish(state(k))
    wait_for(lambda: rig.count("joint_states") > 50)
    assert "/no/such/topic: not recorded, as nothing published it" in rig.stop()
    found = deserialised(rig.bag)
    assert [m.data for m in found["label"]] == ["before"]
    assert [m.position[0] for m in found["joint_states"] if m.position[0] >= 0] == list(range(50))
    with AnyReader([rig.bag]) as reader:
        (label,) = (c for c in reader.connections if c.topic.endswith("label"))
    assert label.ext.offered_qos_profiles[0].durability.name == "TRANSIENT_LOCAL"


@pytest.mark.ros
def test_messages_that_a_frozen_recorder_misses_are_counted(rig):
    from rclpy.qos import qos_profile_sensor_data

    publisher = rig.node.create_publisher(type(state(0)), "joint_states", qos_profile_sensor_data)
    rig.record()
    rig.publish_until_recorded(publisher, "joint_states", state(-1))
    rig.process.send_signal(signal.SIGSTOP)
    for k in range(8000):
        publisher.publish(state(k))
    rig.process.send_signal(signal.SIGCONT)

    def last_is_recorded():
        publisher.publish(state(9000))
        with open_recording(rig.bag, Notes()) as source:
            return source.joint_logs(f"{rig.namespace}/joint_states")[0].position.max() == 9000

    wait_for(last_is_recorded)
    output = rig.stop()
    with next(rig.bag.glob("*.mcap")).open("rb") as file:
        numbers = [message.sequence for _, _, message in make_reader(file).iter_messages()]
    missing = max(numbers) - min(numbers) + 1 - len(numbers)
    assert missing > 0
    assert f"joint_states: {missing} of " in output


@pytest.mark.ros
def test_a_full_disk_ends_it_with_a_message_and_a_readable_bag(rig):
    publisher = rig.node.create_publisher(type(state(0)), "joint_states", 100)
    rig.record()
    rig.publish_until_recorded(publisher, "joint_states", state(0))
    size = next(rig.bag.glob("*.mcap")).stat().st_size + 500
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (size, size))
    wait_for(lambda: publisher.publish(state(1)) or rig.process.poll() is not None)
    output = rig.process.communicate()[0]
    assert rig.process.returncode == 1
    assert "writing failed" in output and "Traceback" not in output
    assert rig.count("joint_states")


@pytest.mark.ros
@pytest.mark.parametrize(
    ("options", "message"),
    [(["--topic", "no spaces"], "no valid topic name"), ([], "overwrites nothing")],
)
def test_the_command_refuses_bad_input(rig, options, message):
    if not options:
        rig.bag.mkdir()
        (rig.bag / "metadata.yaml").touch()
    rig.record(*options)
    output = rig.process.communicate(timeout=60)[0]
    assert rig.process.returncode == 2
    assert message in output
    assert "Traceback" not in output
    assert not list(rig.bag.glob("*.mcap"))
