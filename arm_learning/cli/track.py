"""Run the controller on the simulated arm, without ROS."""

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
    parser.add_argument("--seed", type=int, help="has no effect: nothing in a run is random")


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from dataclasses import replace

    from arm_core import inputs
    from arm_core.errors import ArmLearningError
    from arm_core.files import refuse_to_overwrite_recording
    from arm_core.model.task import LAWS
    from arm_core.task_file import load_task
    from arm_learning.saving import save
    from arm_learning.tracking import Tracked, simulate
    from arm_learning.values import parse_duration, parse_start

    task = load_task(arguments.task)
    if arguments.law is not None:
        task = replace(task, law=inputs.choice(arguments.law, "law", LAWS))
    q, v = parse_start(arguments.start, task.arm)
    duration = parse_duration(arguments.duration)
    refuse_to_overwrite_recording(arguments.out)
    with inputs.within(arguments.task):
        run = Tracked(task, simulate(task, q, v, duration, arguments.rate))
    save(run, arguments.out)
    time, end = run.motion.time, task.reference.end
    error = abs(run.errors[-1]).max()
    print(f"Wrote {len(time)} rows to {arguments.out}; the largest final error is {error:.2g}")
    if end is not None and time[-1] < end - 1e-6:
        left = abs(run.motion.position[-1] - task.reference.at(end)[0]).max()
        print(f"The reference goes on until {end:.4g} s; the arm is {left:.2g} from where it ends")
    if passed := run.passed_limits:
        raise ArmLearningError(
            f"the arm passed {' and '.join(passed)}; start more slowly or farther from the limits"
        )
    return 0
