"""A node's process: the signals that stop it, and its threads' priorities."""

import contextlib
import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def go_realtime(priority: int) -> bool:
    """Put our threads ahead of ordinary processes, if we may, and spare them every pause.

    ros2_control's loop runs at priority 50 or more, and stays ahead of us.
    """
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # Ctrl-Z reaches every node of `ros2 launch`
    gc.collect()
    gc.freeze()
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(PermissionError, ProcessLookupError):
            os.sched_setscheduler(int(thread), os.SCHED_FIFO, os.sched_param(priority))
    return os.sched_getscheduler(0) == os.SCHED_FIFO


def background_thread() -> ThreadPoolExecutor:
    """A worker that yields to the control thread, but not to ordinary processes.

    It holds the interpreter's lock at times, and the control thread would wait for them too.
    """
    return ThreadPoolExecutor(1, initializer=_lower_priority)


def _lower_priority() -> None:
    if os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
