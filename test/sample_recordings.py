"""Motions for the tests of recordings, and files of them that other libraries write."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from arm_core.model.motion import Motion
from arm_core.optimal.steps import advance
from arm_core.task_file import make_task

JOINT_STATE = "sensor_msgs/msg/JointState"
TRACKING = "arm_learning/msg/Tracking"
EPOCH = 1_750_000_000
GOAL = (0.9, -0.4)


def make_sample_task(robot="two_link", **entries):
    cost = [{"feature": name} for name in ("torque_error", "position", "velocity")]
    return make_task({"robot": robot, "reference": {"goal": list(GOAL)}, "cost": cost, **entries})


def settle(arm, start, goal=GOAL, step=0.01, seconds=3.0, integrator="rk4"):
    """A move from rest to `goal` under computed torque, with an exponential tail."""
    q, v, rows = np.array(start, dtype=float), np.zeros(arm.dof), []
    for _ in range(round(seconds / step) + 1):
        u = arm.inverse_dynamics(q, v, 9 * (goal - q) - 5 * v)
        rows.append((q, v, u))
        q, v = advance(arm.acceleration, q, v, u, step, integrator)
    return Motion(step * np.arange(len(rows)), *np.array(rows).transpose(1, 0, 2).copy())


def rest(arm, position, step, seconds):
    q = np.tile(position, (round(seconds / step), 1)).astype(float)
    return Motion(step * np.arange(len(q)), q, 0 * q, np.tile(arm.gravity(q[0]), (len(q), 1)))


def joined(*motions):
    """One after the other, on one even clock."""
    q, v, u = (np.vstack(x) for x in zip(*(arrays(m)[1:] for m in motions), strict=True))
    return Motion(motions[0].step * np.arange(len(q)), q, v, u)


def arrays(motion):
    return motion.time, motion.position, motion.velocity, motion.effort


def rows_of(motion, index):
    return Motion(*(None if x is None else x[index] for x in arrays(motion)))


def noisy(motion, position=0.0, velocity=0.0, effort=0.0, seed=0):
    rng = np.random.default_rng(seed)
    levels = {"position": position, "velocity": velocity, "effort": effort}
    shape = motion.position.shape
    return replace(
        motion,
        **{
            name: None if level is None else getattr(motion, name) + rng.normal(0, level, shape)
            for name, level in levels.items()
        },
    )


def assert_same(found, expected, tolerance=0.0):
    for ours, theirs in zip(arrays(found), arrays(expected), strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def csv_text(motion, joints=("shoulder", "elbow")):
    names, columns = ["time"], [motion.time]
    for channel in ("position", "velocity", "effort"):
        if getattr(motion, channel) is not None:
            names += [f"{joint}/{channel}" for joint in joints]
            columns.append(getattr(motion, channel))
    lines = (",".join(map(repr, row)) for row in np.column_stack(columns).tolist())
    return "\n".join([",".join(names), *lines, ""])


@cache
def typestore(ros1=False):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    if not ros1:
        text = (Path(__file__).parents[1] / "msg" / "Tracking.msg").read_text()
        store.register(get_types_from_msg(text, TRACKING))
    return store


def stamp(seconds):
    return typestore().types["builtin_interfaces/msg/Time"](*divmod(round(seconds * 1e9), 10**9))


def joint_state(seconds, names, position, velocity=None, effort=None, ros1=False):
    types = typestore(ros1).types
    header = types["std_msgs/msg/Header"](*([0] if ros1 else []), stamp(seconds), "base")
    values = (np.array([] if x is None else x, dtype=float) for x in (position, velocity, effort))
    return types[JOINT_STATE](header, list(names), *values)


def joint_states(
    motion, names=("shoulder", "elbow"), topic="/joint_states", stamps=None, ros1=False
):
    """Entries (topic, seconds of arrival, message) for `write_bag`."""
    stamps = motion.time if stamps is None else stamps
    entries = []
    for k, time in enumerate(motion.time):
        values = (None if x is None else x[k] for x in arrays(motion)[1:])
        entries.append((topic, time, joint_state(stamps[k], names, *values, ros1=ros1)))
    return entries


def tracking_messages(motion, reference, numbers, names=("shoulder", "elbow")):
    """`reference` is (q, v, a), each with a row per tick. The effort is split unevenly."""
    return [
        typestore().types[TRACKING](
            stamp(time),
            k,
            time,
            int(numbers[k]),
            motion.position[k],
            motion.velocity[k],
            *(x[k] for x in reference),
            motion.effort[k] - 0.5,
            np.full(len(names), 0.5),
            list(names),
        )
        for k, time in enumerate(motion.time)
    ]


def write_bag(path, entries, storage="mcap", compression=None):
    """Write with the rosbags library. `storage` is mcap, sqlite3 or ros1."""
    store = typestore(storage == "ros1")
    if storage == "ros1":
        writer, serialise = rosbag1.Writer(path), store.serialize_ros1
        writer.chunk_threshold = 8000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin[storage.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        serialise = store.serialize_cdr
        if compression:
            mode = rosbag2.CompressionMode[compression.upper()]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, time, message in entries:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            nanoseconds = EPOCH * 10**9 + round(time * 1e9)
            writer.write(connections[topic], nanoseconds, serialise(message, kind))
    return path
