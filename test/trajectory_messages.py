"""JointTrajectory messages without ROS, and what joint_trajectory_controller makes of points."""

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.interpolate import BPoly

STORE = get_typestore(Stores.ROS2_JAZZY)
KIND = "trajectory_msgs/msg/JointTrajectory"


def duration(seconds, kind="Duration"):
    return STORE.types[f"builtin_interfaces/msg/{kind}"](*divmod(round(seconds * 1e9), 10**9))


def message(rows, names=("shoulder", "elbow"), stamp=0):
    """Each row is a time and positions, and then perhaps velocities and accelerations."""
    points = [
        STORE.types[f"{KIND}Point"](
            *(np.array(values, float) for values in [*state, [], [], []][:4]), duration(time)
        )
        for time, *state in rows
    ]
    header = STORE.types["std_msgs/msg/Header"](duration(stamp, "Time"), "")
    return STORE.types[KIND](header, list(names), points)


def raw(*arguments, **options):
    return bytes(STORE.serialize_cdr(message(*arguments, **options), KIND))


def sample(rows, time):
    """The position at a time: a line, a cubic or a quintic, by what both ends give."""
    index = np.searchsorted([row[0] for row in rows], time, side="right")
    if index == len(rows):
        return np.array(rows[-1][1])
    (t0, *first), (t1, *second) = rows[index - 1 : index + 1]
    order = min(len(first), len(second))
    return BPoly.from_derivatives([t0, t1], np.array([first[:order], second[:order]]))(time)
