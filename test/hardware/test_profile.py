"""Driver profiles."""

from pathlib import Path

import numpy as np
import pytest

from adp_controller.profile import load_profile, parse_profile
from adp_controller.safety.limits import Limits
from arm_core.errors import InputError
from arm_core.inputs import parse_yaml
from arm_core.model.arm import Arm

CONFIG = Path(__file__).parents[2] / "config"
GOOD = {
    "joints": ["elbow", "shoulder"],
    "rate": 500,
    "adds_gravity": False,
    "effort": "torque",
    "torque_rate_limit": 1e3,
}


@pytest.mark.parametrize(
    ("name", "controllers", "robot"),
    [
        ("ros2_control", "plain", "two_link"),
        ("gz_ros2_control", "gazebo", "two_link"),
        ("franka", "franka", "panda"),
        ("universal_robots", "universal_robots", "ur5"),
    ],
)
def test_shipped_profiles_match_their_controller_configuration(name, controllers, robot):
    path = CONFIG / "profiles" / f"{name}.yaml"
    profile = load_profile(str(path))
    content = parse_yaml((CONFIG / "ros2_control" / f"{controllers}.yaml").read_text())
    controller = content[profile.commands_topic.split("/")[0]]["ros__parameters"]
    assert controller == {"joints": list(profile.joints), "interface_name": "effort"}
    assert content["controller_manager"]["ros__parameters"]["update_rate"] == profile.rate
    assert "Not yet run on" in path.read_text()
    Limits.of(Arm.load(robot), profile).require_finite(Arm.load(robot))


def test_limits_follow_the_joints_names_and_never_exceed_the_urdfs():
    profile = parse_profile({**GOOD, "torque_limit": [30, 900]})
    assert Limits.of(Arm.load("two_link"), profile).torque.tolist() == [200, 30]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"adds_gravity": None}, "'adds_gravity' is missing, and has no default"),
        ({"adds_gravity": "maybe"}, "adds_gravity: unknown answer 'maybe'"),
        ({"rate": 30}, "rate: 30 is out of range"),
        ({"torque_limit": [1, 2, 3]}, "torque_limit: has 3 values"),
        ({"torque_rate_limit": 0}, "torque_rate_limit: 0 is not positive"),
        ({"efort": "torque"}, "Did you mean 'effort'"),
        ({"states_topic": "a b"}, "states_topic: 'a b' is not a topic name"),
        ({"joints": ["elbow", "wrist"]}, "the same `joints` in both"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        Limits.of(Arm.load("two_link"), parse_profile({**GOOD, **change}))


def test_hardware_needs_a_torque_limit_on_every_joint():
    arm = Arm(Arm.load("two_link").urdf.replace('effort="200"', 'effort="0"'))
    assert np.isinf(arm.torque_limit).all()
    with pytest.raises(InputError, match="add `torque_limit`"):
        Limits.of(arm, parse_profile(GOOD)).require_finite(arm)
