"""Show what a recording holds, and what is wrong with it."""

import argparse
import json
import sys
from pathlib import Path

from arm_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="a bag or a CSV file")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--topic", metavar="T", help="look at this topic's joint states only")
    parser.add_argument(
        "--task", type=Path, metavar="T", help="also check units and effort against this task's arm"
    )
    parser.add_argument("--write-task", type=Path, metavar="FILE", help="write a starter task file")
    parser.add_argument(
        "--robot",
        metavar="URDF",
        help="the starter task's robot (default: the bag's robot_description)",
    )


def run(arguments: argparse.Namespace) -> int:
    """Print the findings. A recording that can be opened gives status 0, whatever its faults."""
    from arm_core.recordings.notes import Notes
    from arm_core.recordings.opening import open_recording
    from arm_learning.inspection import inspect, inspection_text
    from arm_learning.recorded_tasks import task_for_recordings, write_starter_task

    if arguments.robot and not arguments.write_task:
        raise InputError("--robot is for the starter task; add --write-task FILE")
    task = task_for_recordings(arguments.task, arguments.recording) if arguments.task else None
    notes = Notes()
    with open_recording(arguments.recording, notes, task.arm.joints if task else ()) as source:
        findings = inspect(source, notes, task, arguments.topic)
        print(json.dumps(findings, indent=2) if arguments.json else inspection_text(findings))
        if arguments.write_task:
            files = write_starter_task(arguments.write_task, source, findings, arguments.robot)
            print(f"Wrote {' and '.join(map(str, files))}", file=sys.stderr)
    return 0
