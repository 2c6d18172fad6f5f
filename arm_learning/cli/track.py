"""Train the controller and run it on the simulated arm, without ROS."""

import argparse
from pathlib import Path

from arm_learning.cli.options import add_start_and_duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("task", type=Path, metavar="TASK", help="a task file with weights")
    add_start_and_duration(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="run.csv", help="a new file")
    parser.add_argument("--law", help="rollout or paper (default: the task's, or else rollout)")
    parser.add_argument("--rate", default="500", metavar="HZ", help="ticks a second (default: 500)")
    parser.add_argument("--seed", type=int, default=0, help="of the training (default: 0)")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from dataclasses import replace

    from arm_core import inputs
    from arm_core.files import refuse_to_overwrite_recording
    from arm_core.model.task import LAWS
    from arm_core.recordings.motion_csv import write_motion
    from arm_core.task_file import load_task
    from arm_learning.tracking import simulate
    from arm_learning.values import parse_duration, parse_start

    task = load_task(arguments.task)
    if arguments.law is not None:
        task = replace(task, law=inputs.choice(arguments.law, "law", LAWS))
    q, v = parse_start(arguments.start, task.arm)
    duration = parse_duration(arguments.duration)
    refuse_to_overwrite_recording(arguments.out)
    with inputs.within(arguments.task):
        motion = simulate(task, q, v, duration, arguments.rate, arguments.seed)
    write_motion(arguments.out, motion, task.arm.joints)
    error = abs(motion.position[-1] - task.reference.at(motion.time[-1])[0]).max()
    print(
        f"Wrote {len(motion.time)} rows to {arguments.out}; the largest final error is {error:.2g}"
    )
    return 0
