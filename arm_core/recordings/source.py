"""What bags and CSV files have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from arm_core.recordings.joint_log import JointLog

JOINT_STATE = "sensor_msgs/msg/JointState"
TRACKING = "arm_learning/msg/Tracking"
# The key under which our recorder leaves, in metadata.yaml, what it knows to be missing.
LOSSES_KEY = "arm_learning_losses"


@dataclass
class Topic:
    """A message type, spelt as in ROS 2, and how many messages a recording has of it."""

    type: str
    messages: int = 0


class Source(ABC):
    """An open recording.

    Attributes:
        duration: Seconds from its first message to its last.
    """

    topics: dict[str, Topic]
    duration: float

    @abstractmethod
    def joint_logs(self, topic: str, joints: Sequence[str] = ()) -> list[JointLog]:
        """A topic's joint states, with a log for each publisher that can be told apart.

        Given `joints`, the others may be left out.
        """

    @abstractmethod
    def joint_counts(self, topic: str, enough: Sequence[str] = ()) -> dict[str, int]:
        """How often each joint is not NaN, in a topic's first messages or until `enough` show."""
