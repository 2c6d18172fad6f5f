"""The simulator's node."""

from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.ros

TASK = Path(__file__).parents[2] / "config" / "demo.yaml"


def start(probe, **parameters):
    from sensor_msgs.msg import JointState
    from std_msgs.msg import Float64MultiArray

    states = probe.collect(JointState, "joint_states")
    probe.start_node("arm_sim", task=TASK, start="'0.1,0.2,0,0'", **parameters)
    commands = probe.publisher(Float64MultiArray, "effort_controller/commands")
    probe.until(lambda: states)
    return states, lambda *torque: commands.publish(Float64MultiArray(data=torque))


def stamps(states):
    return sorted({state.header.stamp.nanosec for state in states})


def test_in_lockstep_each_good_command_makes_one_step(probe):
    states, send = start(probe)
    assert list(states[0].position) == [0.1, 0.2]
    for torque in [(1.0,), (np.nan, 0.0)]:
        send(*torque)
        probe.observe(0.1)
    for step in range(1, 4):
        send(1.0, 2.0)
        probe.until(lambda step=step: len(stamps(states)) > step)
    probe.observe(0.3)
    assert stamps(states) == [0, 2_000_000, 4_000_000, 6_000_000]


def test_in_real_time_the_last_torque_is_held(probe):
    states, send = start(probe, realtime=True)
    send(1.0, 2.0)
    probe.until(lambda: len(stamps(states)) > 100)
    assert list(states[-1].effort) == [1, 2]
    assert states[-1].position[0] < 0


def test_the_controller_publishes_its_weights_and_bellman_error(probe):
    from arm_learning.msg import CriticState

    critics = probe.collect(CriticState, "critic")
    probe.start_node("arm_sim", task=TASK, start="'0.1,0.2,0,0'")
    probe.start_node("adp_controller", task=TASK, simulator="lockstep")
    probe.until(lambda: len(critics) > 2, 200)
    critic = critics[-1]
    assert critic.law == "rollout"
    assert np.linalg.eigvalsh(np.reshape(critic.critic_weights, (4, 4))).min() > 0
    assert len(critic.actor_weights) == 8
    assert 0 < abs(critic.bellman_error) < np.inf
