"""JointTrajectory messages as references."""

import numpy as np
import pytest

from adp_controller.trajectory import read_trajectory
from arm_core.errors import InputError
from arm_core.model.arm import Arm

serialization = pytest.importorskip("rclpy.serialization")
pytestmark = pytest.mark.ros

PRESENT = (np.array([0.1, 0.2]), np.array([0.3, 0.0]), np.array([0.0, 0.5]))


def read(points, names=("elbow", "shoulder"), stamp=0):
    """The reference's clock reads 10 s, and the stamps' clock 100 s."""
    from builtin_interfaces.msg import Duration
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    message = JointTrajectory(joint_names=names)
    message.header.stamp.sec = stamp
    for seconds, *columns in points:
        fields = dict(
            zip(("positions", "velocities"), np.array(columns, float).tolist(), strict=False)
        )
        message.points.append(JointTrajectoryPoint(time_from_start=Duration(sec=seconds), **fields))
    raw = serialization.serialize_message(message)
    return read_trajectory(raw, Arm.load("two_link"), None, 10.0, 100.0, PRESENT)


def test_points_are_passed_at_their_times_in_the_arms_joint_order():
    reference = read([(0, [0.2, 0.1], [0, 0]), (1, [1, 2], [0.5, 0]), (3, [0, 0], [0, 0])])
    assert np.array(reference.at(10.0)[:2]) == pytest.approx(np.array(PRESENT[:2]))
    assert np.array(reference.at(11.0)[:2]) == pytest.approx(np.array([[2, 1], [0, 0.5]]))


def test_a_stamp_sets_the_start():
    assert read([(1, [1, 2])], stamp=102).at(13.0)[0] == pytest.approx([2, 1])


def test_no_points_means_stop():
    reference = read([], names=[])
    assert np.array(reference.at(10.0)) == pytest.approx(np.array(PRESENT))
    assert reference.end <= 10.5


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ([(1, [1])], {"names": ["elbow"]}, "each of these joints once"),
        ([(1, [1, 1])], {"names": ["elbow", "sholder"]}, "Did you mean 'shoulder'"),
        ([(1, [1, np.nan])], {}, "positions are not one finite number"),
        ([(2, [1, 1]), (1, [1, 1])], {}, "does not increase"),
        ([(1, [1, 1])], {"stamp": 5}, "no point in the future"),
        ([(0, [2, 0.1]), (1, [2, 0.1])], {}, "starts 1.8 away from joint 'elbow'"),
        ([(1, [30, 0])], {}, "beyond its limits"),
        ([(1, [0, 0])] * 20_001, {}, "over 20000 points"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_reason(points, options, message):
    with pytest.raises(InputError, match=message):
        read(points, **options)
