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
    from arm_core.model.arm import Arm
    from arm_core.recordings.recording import cleaning_for, open_recording
    from arm_core.recordings.source import Notes
    from arm_learning.inspection import inspect, inspection_text
    from arm_learning.recorded_tasks import task_for_recordings, write_starter_task

    if arguments.robot and not arguments.write_task:
        raise InputError("--robot is for the starter task; add --write-task FILE")
    path, notes = arguments.recording, Notes()
    task = task_for_recordings(arguments.task, path, arguments.topic) if arguments.task else None
    arm = Arm.load(arguments.robot) if arguments.robot else None
    columns = cleaning_for(known, "none").columns if (known := task or arm) else None
    with open_recording(path, notes, columns) as source:
        findings = inspect(source, notes, task, arguments.topic)
        print(json.dumps(findings, indent=2) if arguments.json else inspection_text(findings))
        if arguments.write_task:
            files = write_starter_task(arguments.write_task, source, findings, arguments.robot, arm)
            print(f"Wrote {' and '.join(map(str, files))}", file=sys.stderr)
    return 0
