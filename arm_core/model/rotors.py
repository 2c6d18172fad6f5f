"""The inertia of the known arms' motors, as the joints feel it through their gears.

A URDF cannot state it, yet on a wrist it is a thousand times the link's own. A controller that
takes it too low is slow to brake, and one that takes it too high is unstable. So where sources
differ, the lower value stands here.
"""

import xml.etree.ElementTree as ET
from dataclasses import dataclass

import numpy as np

from arm_core.arrays import Array
from arm_core.model.arm import Arm

# Metres by which a calibrated link may differ from its nominal length.
LENGTH_TOLERANCE = 0.004


@dataclass(frozen=True)
class KnownArm:
    """An arm that is recognised by its joints' names, under any prefix, and by its links' lengths.

    Attributes:
        rotor_inertia: In kg·m², by joint.
        lengths: The largest coordinate of some joints' origins, in m.
    """

    rotor_inertia: dict[str, float]
    lengths: dict[str, float]


_UR = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
KNOWN_ARMS = (
    # FR3 and Panda, from MuJoCo Menagerie's franka_fr3. Franka's own gear ratios and motors give
    # 0.61 for joints 1 and 2, 0.46 for 3 and 4, and 0.21 for the rest (franka_ros2 3.4.0,
    # fr3_duo.urdf), and Drake's Panda has the same.
    KnownArm(
        {f"joint{i}": 0.195 if i <= 4 else 0.074 for i in range(1, 8)},
        {"joint3": 0.316, "joint5": 0.384, "joint7": 0.088},
    ),
    # UR5 and UR10, of either series, from Menagerie's universal_robots_ur5e and _ur10e. It calls
    # them not carefully tuned, and gives large and small joints the same value.
    KnownArm(
        {f"{joint}_joint": 0.1 for joint in _UR},
        {"elbow_joint": 0.425, "wrist_1_joint": 0.392},
    ),
    KnownArm(
        {f"{joint}_joint": 0.1 for joint in _UR},
        {"elbow_joint": 0.612, "wrist_1_joint": 0.572},
    ),
    # The built-in two-link arms, which have no gears.
    KnownArm({"shoulder": 0, "elbow": 0}, {"elbow": 1}),
)


def known_rotor_inertia(arm: Arm) -> Array:
    """The published inertias (n,), in kg·m². NaN for a joint that is no part of a known arm."""
    lengths = {
        joint.get("name", ""): max(abs(float(x)) for x in origin.get("xyz", "0").split() or "0")
        for joint in ET.fromstring(arm.urdf.lstrip()).findall("joint")
        for origin in joint.findall("origin")
    }
    inertias = np.full(arm.dof, np.nan)
    for index, joint in enumerate(arm.joints):
        for known in KNOWN_ARMS:
            for name, inertia in known.rotor_inertia.items():
                prefix = joint.removesuffix(name)
                if joint.endswith(name) and all(
                    abs(lengths.get(prefix + other, np.inf) - length) < LENGTH_TOLERANCE
                    for other, length in known.lengths.items()
                ):
                    inertias[index] = inertia
    return inertias
