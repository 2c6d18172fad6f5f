"""Whom a ROS process finds, and by which transport. Environment variables decide both."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from arm_core.errors import InputError

RANGE, LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"
FAST_DDS_PROFILES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
# Each of these can lead Fast DDS beyond the range.
WIDENING = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", *FAST_DDS_PROFILES)
LOCALHOST_PROFILE = Path(__file__).with_name("localhost_udp.xml")
WHEELS = {"ros-rclpy": "kilted", "ros-jazzy-rclpy": "jazzy"}


def localhost_only() -> dict[str, str]:
    """Our environment, changed so that ROS finds nothing beyond this computer."""
    dropped = (*WIDENING, LOCALHOST_ONLY, "CYCLONEDDS_URI")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return {**kept, RANGE: "LOCALHOST"}


def refuse_other_distribution() -> None:
    """Keep the ROS wheels out of another distribution's domain.

    Their mere discovery traffic can crash its nodes, a driver included, or exhaust their memory
    (ros2/rmw_fastrtps issues 733 and 797).
    """
    sourced = os.environ.get("ROS_DISTRO", "").strip().lower()
    for wheel, distribution in WHEELS.items():
        if sourced not in ("", distribution) and any(metadata.distributions(name=wheel)):
            raise InputError(
                f"ROS 2 {sourced} is sourced, but this install brings ROS 2 {distribution} with "
                "it, and nodes of two distributions in one domain can crash each other. On Jazzy "
                "or Kilted, build the package with colcon. Humble is not supported: record with "
                "`ros2 bag` there, and run our nodes only in a terminal without it and with a "
                "ROS_DOMAIN_ID of their own"
            )


@contextmanager
def udp_only() -> Iterator[None]:
    """Join DDS inside this, to keep off Fast DDS's shared memory. Users' own settings of it stand.

    A process that freezes, dies or only waits for a core may hold the lock of a port there. Whoever
    writes to that port then waits too, for up to two seconds: the driver and the guard included.
    Over UDP nobody waits for anybody.
    """
    from rclpy.utilities import get_rmw_implementation_identifier

    before = dict(os.environ)
    if "fastrtps" in get_rmw_implementation_identifier():
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
        # Both of these add shared memory whatever else is asked for, so a profile replaces them.
        local = os.environ.get(RANGE) == "LOCALHOST" or os.environ.get(LOCALHOST_ONLY) == "1"
        if local and not any(map(os.environ.get, WIDENING)):
            os.environ[RANGE] = "SYSTEM_DEFAULT"
            os.environ.pop(LOCALHOST_ONLY, None)
            # Fast DDS 3 renamed its library and its variable, and warns of the old one.
            current, old = FAST_DDS_PROFILES
            renamed = "libfastdds" in Path("/proc/self/maps").read_text()
            os.environ[current if renamed else old] = str(LOCALHOST_PROFILE)
    try:
        yield
    finally:  # children get the user's settings, not ours
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
