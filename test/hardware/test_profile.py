"""Driver profiles."""

import json
import re
from argparse import Namespace
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from hardware_rig import COST, PANDA

from adp_controller.profile import Limits, load_profile, parse_profile
from arm_core.errors import InputError
from arm_core.inputs import parse_yaml
from arm_core.model.arm import Arm
from arm_core.ros.discovery import WHEELS, refuse_other_distribution
from arm_core.task_file import load_task
from arm_learning.system.arguments import HARDWARE
from arm_learning.system.description import hardware_nodes
from arm_learning.system.runner import run_nodes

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
    content = content.get("/**", content)
    controller = content[profile.commands_topic.split("/")[0]]["ros__parameters"]
    assert controller == {"joints": list(profile.joints), "interface_name": "effort"}
    assert content["controller_manager"]["ros__parameters"]["update_rate"] == profile.rate
    assert "Not yet run on" in path.read_text()
    Limits.of(Arm.load(robot), profile).require_finite(Arm.load(robot))


def test_the_franka_profile_serves_the_fr3_and_the_panda_each_with_its_own_limits():
    profile, panda = load_profile(str(CONFIG / "profiles" / "franka.yaml")), Arm.load("panda")
    urdf = re.sub(r'velocity="[^"]*"', 'velocity="10"', panda.urdf.replace("panda_", "left_fr3_"))
    joints = tuple(f"left_fr3_joint{i}" for i in range(1, 8))
    fr3 = Arm(urdf, joints[::-1])
    assert profile.for_arm(fr3).joints == joints
    assert Limits.of(fr3, profile).velocity.tolist() == [5.26, 4.18, 5.26, *[2.62] * 4]
    assert Limits.of(panda, profile).velocity.tolist() == panda.velocity_limit.tolist()


def test_the_wheels_keep_out_of_another_distributions_domain(monkeypatch):
    ours = [name for wheel, name in WHEELS.items() if any(metadata.distributions(name=wheel))]
    if not ours:
        pytest.skip("ROS does not come from the wheels here")
    monkeypatch.setenv("ROS_DISTRO", ours[0])
    refuse_other_distribution()
    monkeypatch.setenv("ROS_DISTRO", "humble")
    with pytest.raises(InputError, match="humble is sourced"):
        run_nodes([], "", {})


def test_agents_and_a_later_learn_get_the_rotor_inertias_that_hardware_adds(tmp_path):
    task = {"robot": "panda", "reference": {"sinusoid": PANDA["sinusoid"]}, "cost": COST}
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    options = {argument.name: argument.default for argument in HARDWARE}
    options |= {"task": str(tmp_path / "task.yaml"), "out": str(tmp_path), "agents": 1}
    options["profile"] = str(CONFIG / "profiles" / "franka.yaml")
    (agent,) = (n for n in hardware_nodes(Namespace(**options)) if n.executable == "ioc_agents")
    known = PANDA["physics"]["rotor_inertia"][::-1]
    assert parse_yaml(agent.parameters["task_text"])["rotor_inertia"] == known
    assert load_task(tmp_path / "task_as_run.yaml").arm.rotor_inertia.tolist() == known
    assert json.loads((tmp_path / "task.yaml").read_text()) == task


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
