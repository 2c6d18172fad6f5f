"""Noticing when a core stands still, as those of a virtual machine do when its host is busy.

The controller rightly stops an arm whose states pause, so such a run tests nothing else. A test is
run again only if a stall explains its failure; any other failure may be a race, and stands. The
watcher outranks the driver and the package's nodes, which therefore cannot cause what it reports.
"""

import contextlib
import os
import subprocess
import sys
import threading
import time

# The guard waits 35 ms and must have the arm within 50, so a stall of the difference fails a test.
STALL = 0.015
NAP = 0.002
PRIORITY = 90
# The faults that a stall can cause, and the seconds within which they are then reported.
TIMING_FAULTS = (
    "no state has arrived",
    "stamps jumped ahead",
    "states arrive too slowly",
    "controller stalled",
    "controller froze",
    "guard is gone",
)
REPORT_DELAY = 0.6


class MachineStalledError(Exception):
    """A real-time test failed because the machine did not run in real time."""


def stalled(stalls, start, end):
    """The longest part of one of the (start, end) `stalls` that lies between these times."""
    return max([0.0, *(min(end, last) - max(start, first) for first, last in stalls)])


def blame_fault(stalls, unexpected):
    """Raise if a timing fault that still stands, and was not expected, followed on a stall.

    Args:
        unexpected: The nodes' present messages that no test waited for, and when each first came.
    """
    for message, since in unexpected:
        length = stalled(stalls, since - REPORT_DELAY, since)
        if length >= STALL and any(fault in message for fault in TIMING_FAULTS):
            raise MachineStalledError(f"'{message}' followed a stall of {1000 * length:.0f} ms")


def assert_in_time(stalls, start, end, limit):
    """A deadline, which is excused only by a stall within it that is as long as the excess."""
    if 0 <= end - start - limit < (length := stalled(stalls, start, end)):
        raise MachineStalledError(f"a deadline was missed in a stall of {1000 * length:.0f} ms")
    assert end - start < limit


class StallWatcher:
    """A process with a thread on each core."""

    def __init__(self, log):
        self._log = log
        with log.open("w") as file:
            self._process = subprocess.Popen(
                [sys.executable, __file__], stdin=subprocess.PIPE, stdout=file
            )

    def seen(self):
        """The start and end of each stall so far, on the monotonic clock."""
        return [tuple(map(float, line.split())) for line in self._log.read_text().splitlines()]

    def close(self):
        self._process.communicate()


def watch(core):
    os.sched_setaffinity(0, {core})
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
    last = time.monotonic()
    while True:
        time.sleep(NAP)
        gap, last = (now := time.monotonic()) - last, now
        if gap > STALL:
            os.write(1, b"%f %f\n" % (now - gap, now))


if __name__ == "__main__":
    for core in os.sched_getaffinity(0):
        threading.Thread(target=watch, args=[core], daemon=True).start()
    sys.stdin.read()
