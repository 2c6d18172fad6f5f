"""Our bytes against rclpy's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adp_controller.wire import CommandCodec, StateReader
from arm_core.tracking_message import DEFINITION, TrackingEncoder, tick_and_demonstration

serialization = pytest.importorskip("rclpy.serialization")
pytestmark = pytest.mark.ros

TEXT = st.text("abcé_/", max_size=9)
NAMES = st.lists(TEXT, min_size=1, max_size=9, unique=True)


@given(NAMES, st.lists(TEXT, min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_states_are_read_in_any_order_and_company(names, frames, random):
    from sensor_msgs.msg import JointState

    joints = random.sample(names, random.randint(1, len(names)))
    reader = StateReader(joints)
    for frame in frames * 2:
        order = random.choice([names, names[::-1]])
        values = np.array([[random.random() for _ in order] for _ in range(3)])
        state = JointState(name=order)
        state.position, state.velocity, state.effort = values.tolist()
        state.header.frame_id, state.header.stamp.sec, state.header.stamp.nanosec = frame, 7, 8
        stamp, *read = reader.read(serialization.serialize_message(state))
        assert stamp == (7, 8)
        assert np.array_equal([*read, reader.effort()], values[:, list(map(order.index, joints))])


def test_states_without_our_joints_or_their_velocities_are_passed_over():
    from sensor_msgs.msg import JointState

    def read(**fields):
        return reader.read(serialization.serialize_message(JointState(position=[1.0], **fields)))

    reader = StateReader(["a"])
    assert read(name=["a"], velocity=[2.0])[2] == [2]
    assert read(name=["b"], velocity=[2.0]) is None
    assert "but not 'a'" in reader.complaint
    assert read(name=["a"], effort=[2.0]) is None
    assert "velocities" in reader.complaint


@given(NAMES, st.randoms(use_true_random=False))
def test_commands_and_ticks_are_what_rclpy_reads(joints, random):
    from arm_learning.msg import Tracking
    from std_msgs.msg import Float64MultiArray

    vectors = np.array([[random.random() for _ in joints] for _ in range(7)])
    order = random.sample(joints, len(joints))
    codec = CommandCodec(joints, order)
    command = serialization.deserialize_message(codec.encode(vectors[0]), Float64MultiArray)
    assert dict(zip(order, command.data, strict=True)) == dict(zip(joints, vectors[0], strict=True))
    assert np.array_equal(codec.decode(serialization.serialize_message(command)), vectors[0])

    raw = TrackingEncoder(joints).encode((1, 2), 3, 4.5, 6, *vectors)
    tick = serialization.deserialize_message(raw, Tracking)
    stamp, *scalars, name = (getattr(tick, field) for field in tick.get_fields_and_field_types())
    assert (stamp.sec, stamp.nanosec, *scalars[:3], name) == (1, 2, 3, 4.5, 6, joints)
    assert np.array_equal(scalars[3:], vectors)
    assert tick_and_demonstration(serialization.serialize_message(tick)) == (3, 6)
    assert [name for name, _ in DEFINITION[2:]] == list(tick.get_fields_and_field_types())[1:]
