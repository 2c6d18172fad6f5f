"""Noticing when a core stands still, as those of a virtual machine do when its host is busy.

The controller rightly stops an arm whose states pause, so such a run tests nothing else. The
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


class MachineStalledError(Exception):
    """A real-time test failed while the machine did not run in real time."""


class StallWatcher:
    """A process with a thread on each core."""

    def __init__(self, log):
        self._log = log
        with log.open("w") as file:
            self._process = subprocess.Popen(
                [sys.executable, __file__], stdin=subprocess.PIPE, stdout=file
            )

    def seen(self):
        """The length of each stall so far, in milliseconds."""
        return list(map(int, self._log.read_text().split()))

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
            os.write(1, b"%d\n" % (1000 * gap))


if __name__ == "__main__":
    for core in os.sched_getaffinity(0):
        threading.Thread(target=watch, args=[core], daemon=True).start()
    sys.stdin.read()
