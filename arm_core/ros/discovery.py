"""The environment variables that decide whom a ROS process finds."""

import os

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
FAST_DDS_PROFILES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
# Each of these can lead beyond the range, or take its place.
WIDENING = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "CYCLONEDDS_URI",
    *FAST_DDS_PROFILES,
)


def localhost_only() -> dict[str, str]:
    """Our environment, changed so that ROS finds nothing beyond this computer."""
    kept = {name: value for name, value in os.environ.items() if name not in WIDENING}
    return {**kept, RANGE: "LOCALHOST"}
