"""The known arms' rotor inertias."""

import numpy as np
import pytest

from arm_core.model.arm import Arm
from arm_core.model.rotors import known_rotor_inertia
from arm_core.model.urdf import BUILT_IN

FRANKA = [0.195] * 4 + [0.074] * 3


def test_arms_are_known_by_their_joints_and_lengths_under_any_prefix():
    assert known_rotor_inertia(Arm.load("panda")).tolist() == FRANKA
    assert known_rotor_inertia(Arm.load("two_link_horizontal")).tolist() == [0, 0]
    left = Arm(Arm.load("panda").urdf.replace("panda_", "left_"), ["left_joint7", "left_joint2"])
    assert known_rotor_inertia(left).tolist() == [0.074, 0.195]
    for size, inertia in (("ur3", np.nan), ("ur5", 0.1), ("ur10", 0.1)):
        arm = Arm.load(BUILT_IN["ur5"].with_name(f"{size}_robot.urdf"))
        assert known_rotor_inertia(arm) == pytest.approx([inertia] * 6, nan_ok=True)


def test_the_vendors_own_files(public_data):
    def known(name):
        return known_rotor_inertia(Arm.load(public_data / name))

    assert known("urdf/ur5e_from_xacro.urdf").tolist() == [0.1] * 6
    assert known("urdf/fer_from_xacro.urdf") == pytest.approx([*FRANKA, np.nan], nan_ok=True)
    assert np.isnan(known("urdf/gen3_2f85.urdf")).all()
