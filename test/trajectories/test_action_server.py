"""The real FollowJointTrajectory action, where `control_msgs` is installed, on a MuJoCo arm."""

import numpy as np
import pytest
from hardware_rig import REAL_TIME, Rig

action = pytest.importorskip("control_msgs.action")
pytestmark = REAL_TIME
SUCCEEDED, CANCELED, ABORTED = 4, 5, 6


def test_goals_succeed_fail_and_are_cancelled_or_preempted(probe):
    from control_msgs.msg import JointTolerance
    from rclpy.action import ActionClient
    from rclpy.duration import Duration
    from trajectory_msgs.msg import JointTrajectoryPoint

    def send(pose, seconds=2.0, names=("shoulder", "elbow"), **fields):
        goal = action.FollowJointTrajectory.Goal(**fields)
        goal.trajectory.joint_names = names
        goal.trajectory.points = [
            JointTrajectoryPoint(positions=pose, time_from_start=Duration(seconds=seconds).to_msg())
        ]
        feedback.clear()
        answer = client.send_goal_async(goal, lambda message: feedback.append(message.feedback))
        probe.until(answer.done, 10)
        return answer.result()

    def result(handle):
        answer = handle.get_result_async()
        probe.until(answer.done, 15)
        return answer.result().status, answer.result().result.error_code

    feedback, name = [], "adp_controller/follow_joint_trajectory"
    client = ActionClient(probe.node, action.FollowJointTrajectory, name)
    rig = Rig(probe).run_until_moving()
    probe.until(client.server_is_ready)

    assert result(send([-1.2, 0.9])) == (SUCCEEDED, 0)
    assert len(feedback) > 20 and feedback[-1].joint_names == ["shoulder", "elbow"]
    assert np.array(feedback[-1].actual.positions) == pytest.approx([-1.2, 0.9], abs=0.05)
    assert result(send([0.0, 0.0], names=["shoulder", "wrist"])) == (ABORTED, -2)
    tight = [JointTolerance(name="elbow", position=1e-5)]
    assert result(send([-1.0, 0.4], path_tolerance=tight)) == (ABORTED, -4)
    first = send([-0.6, 0.4])
    probe.observe(0.5)
    second = send([-0.6, 0.0], 4.0)
    assert result(first) == (ABORTED, -1)
    probe.observe(0.5)
    second.cancel_goal_async()
    assert result(second) == (CANCELED, 0)
    probe.observe(1.0)
    last = send([-1.0, 0.4], 4.0)
    probe.until(lambda: feedback)
    assert feedback[0].actual.positions[1] > 0.5
    rig.service("stop")
    assert result(last) == (ABORTED, -1)
    client.destroy()
    rig.interrupt()
    assert "Traceback" not in rig.command.output(), rig.command.output()
