"""Keeping a process off Fast DDS's shared memory.

A process that freezes, dies or only waits for a core may hold the lock of a port there. Whoever
writes to that port then waits too, for up to two seconds: the driver and the guard included. Over
UDP nobody waits for anybody.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from arm_core.ros.discovery import FAST_DDS_PROFILES, RANGE, WIDENING

LOCALHOST_PROFILE = Path(__file__).with_name("localhost_udp.xml")


@contextmanager
def udp_only() -> Iterator[None]:
    """Join DDS inside this. Users' own settings of Fast DDS stand, and children get no others."""
    before = dict(os.environ)
    if "fastrtps" in get_rmw_implementation_identifier():
        os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
        # This range adds shared memory whatever else is asked for, so a profile takes its place.
        if os.environ.get(RANGE) == "LOCALHOST" and not any(map(os.environ.get, WIDENING)):
            os.environ[RANGE] = "SYSTEM_DEFAULT"
            # Fast DDS 3 renamed its library and its variable, and warns of the old one.
            current, old = FAST_DDS_PROFILES
            renamed = "libfastdds" in Path("/proc/self/maps").read_text()
            os.environ[current if renamed else old] = str(LOCALHOST_PROFILE)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
