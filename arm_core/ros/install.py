"""Where the ROS side of the package is installed, under pip or colcon."""

from importlib.util import find_spec
from pathlib import Path

from arm_core.errors import ArmLearningError

PACKAGE = "arm_learning"


def config(name: str) -> Path:
    """A file or folder of the repository's `config/`."""
    return _prefix() / "share" / PACKAGE / "config" / name


def executable(name: str) -> Path:
    """A node's script, as `ros2 run` finds it."""
    return _prefix() / "lib" / PACKAGE / name


def _prefix() -> Path:
    # The ROS wheels set no AMENT_PREFIX_PATH, so we look upwards from the generated messages.
    messages = find_spec(f"{PACKAGE}.msg")
    for folder in Path(messages.origin).parents if messages and messages.origin else ():
        if (folder / "share" / PACKAGE).is_dir():
            return folder
    raise ArmLearningError("the ROS package is not built; run `make install` or `colcon build`")
