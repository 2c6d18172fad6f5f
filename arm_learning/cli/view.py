"""Replay recordings or plans in a browser, with the task's arm, reference and obstacles."""

import argparse
import signal
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("task", type=Path, metavar="TASK", help="only its robot is needed")
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="a bag, a CSV file or a plan"
    )
    parser.add_argument("--topic", metavar="T", help="the bag's topic, where several would do")
    parser.add_argument("--port", default="8080", help="or the next free one (default: 8080)")


def run(arguments: argparse.Namespace) -> int:
    """Serve the view until Ctrl-C."""
    from contextlib import closing, suppress

    from arm_core import inputs
    from arm_core.recordings.recording import read_stretches
    from arm_learning.recorded_tasks import task_for_recordings
    from arm_learning.view.browser import BrowserView

    with inputs.within("--port"):
        port = int(inputs.bounded(arguments.port, 1024, 65_000))
    task = task_for_recordings(arguments.task, arguments.recordings, arguments.topic)
    motions = read_stretches(arguments.recordings, task, arguments.topic, use_effort=False).motions
    for number in (signal.SIGINT, signal.SIGTERM):  # a background job inherits SIGINT as ignored
        signal.signal(number, signal.default_int_handler)
    with closing(BrowserView(task, port)) as view, suppress(KeyboardInterrupt):
        print(f"Watch at {view.url}; Ctrl-C ends.", flush=True)
        view.replay(motions)
    return 0
