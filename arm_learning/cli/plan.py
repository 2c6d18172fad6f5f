"""Solve for the optimal motion under a task's weights, within the arm's limits."""

import argparse
from pathlib import Path

from arm_learning.cli.options import add_start_and_duration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("task", type=Path, metavar="TASK", help="a task file with weights")
    add_start_and_duration(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="plan.csv", help="a new file")
    parser.add_argument("--goal", metavar="q1,..", help="a pose, in place of the task's reference")
    parser.add_argument(
        "--step", metavar="S", help="seconds between rows (default: the task's, or else 0.01)"
    )
    parser.add_argument(
        "--headroom",
        default="0",
        metavar="SHARE",
        help="how much of each limit to leave unused; 0.25 suits a real arm (default: 0)",
    )
    parser.add_argument(
        "--tracking-task",
        type=Path,
        metavar="follow.yaml",
        help="also write a new task file whose reference is the plan, for track, demo or hardware",
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    import arm_learning as al
    from arm_core.errors import InputError
    from arm_core.inputs import within

    out, follow = arguments.out, arguments.tracking_task
    for path in filter(None, (out, follow)):
        if path.is_dir() or (path.is_file() and path.stat().st_size):
            raise InputError(f"{path}: it exists, and may be a recording; choose another name")
    if follow and follow.resolve() == out.resolve():
        raise InputError(f"{out}: it cannot hold both the plan and the task; give two names")
    task = al.load_task(arguments.task)
    with within(arguments.task):
        plan = al.plan(
            task,
            arguments.start,
            arguments.duration,
            goal=arguments.goal,
            step=arguments.step,
            headroom=arguments.headroom,
        )
    al.save(plan, out)
    motion = plan.motion
    error = abs(motion.position[-1] - plan.task.reference.at(motion.time[-1])[0]).max()
    print(
        f"Wrote {len(motion.time)} rows, {motion.step:g} s apart, to {out}. "
        f"The cost is {plan.cost:.6g}; the largest final error is {error:.2g}."
    )
    if follow:
        try:
            al.save(al.tracking_task(plan, out), follow)
        except InputError:
            out.unlink()
            raise
        print(f"Wrote {follow}, whose reference is the plan.")
    else:
        print(f"To follow it, give a task `reference: {{recording: {out}}}`; see --tracking-task.")
    return 0
