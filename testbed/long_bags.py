"""Long bags of a seven-joint arm, written by rosbags."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from arm_core.model import batch
from arm_core.model.arm import Arm
from arm_core.model.motion import Motion
from arm_core.model.references import Sinusoid
from arm_core.model.task import Task
from arm_core.recordings.source import JOINT_STATE
from arm_core.task_file import make_task

RATE = 1000
PERIOD = 20
HOME = np.array([0.0, -0.4, 0.0, -2.0, 0.0, 1.8, 0.8])
IMAGE = "sensor_msgs/msg/Image"


def panda_task() -> Task:
    """Seven joints."""
    cost = [{"feature": "torque_error"}, {"feature": "position"}]
    return make_task({"robot": "panda", "reference": {"goal": HOME.tolist()}, "cost": cost})


def write_bag(
    path: Path,
    arm: Arm,
    seconds: int,
    storage: str = "mcap",
    rough: bool = False,
    camera: bool = False,
) -> None:
    """Joint states at 1 kHz, of an arm that never rests, written by rosbags.

    Args:
        rough: Whether the stamps jitter and one message in a thousand is lost.
        camera: Whether there are also 30 images a second, of 640 by 480 pixels.
    """
    store, rng = get_typestore(Stores.ROS2_JAZZY), np.random.default_rng(0)
    types = store.types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "base")
    turns = np.arange(3, 10) * 2 * np.pi / PERIOD
    q, v, a = Sinusoid(HOME, np.full(7, 0.4), turns, turns).at(np.arange(PERIOD * RATE) / RATE)
    states = np.stack([q, v, batch.torques(arm, q, v, a)], axis=1)
    states += rng.normal(size=states.shape) * [[1e-5], [1e-3], [2e-2]]
    period = [types[JOINT_STATE](header, list(arm.joints), *state) for state in states]
    messages = np.array([np.frombuffer(store.serialize_cdr(m, JOINT_STATE), "u1") for m in period])
    pixels = rng.integers(0, 256, 640 * 480, dtype=np.uint8)
    image = store.serialize_cdr(types[IMAGE](header, 480, 640, "mono8", 0, 640, pixels), IMAGE)

    plugin = rosbag2.StoragePlugin[storage.upper()]
    with rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        joints = writer.add_connection("/joint_states", JOINT_STATE, typestore=store)
        images = writer.add_connection("/image", IMAGE, typestore=store)
        for start in range(0, seconds, PERIOD):
            ticks = np.arange(len(period)) + rough * rng.uniform(-0.1, 0.1, len(period))
            stamps = (1_750_000_000 + start) * 10**9 + (ticks * 1e9 / RATE).round().astype(int)
            messages[:, 4:12] = np.column_stack(np.divmod(stamps, 10**9)).astype("<u4").view("u1")
            for row in np.flatnonzero(rng.random(len(period)) >= rough * 1e-3).tolist():
                writer.write(joints, int(stamps[row]), messages[row].tobytes())
                if camera and row % (RATE // 30) == 0:
                    writer.write(images, int(stamps[row]), image)


def array_bytes(motions: Sequence[Motion]) -> int:
    """The size of what was loaded."""
    arrays = (x for m in motions for x in (m.time, m.position, m.velocity, m.effort))
    return sum(array.nbytes for array in arrays if array is not None)
