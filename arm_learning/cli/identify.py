"""Fit the arm's masses, rotors and friction to logs of its efforts, or plan a motion to log."""

import argparse
from pathlib import Path

from arm_learning.cli.options import add_topic_and_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("task", type=Path, metavar="TASK", help="only its robot is needed")
    parser.add_argument("logs", type=Path, nargs="*", metavar="LOG", help="a bag or a CSV file")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("identified"),
        metavar="DIR",
        help="the folder for robot.urdf, task.yaml and the report (default: identified)",
    )
    parser.add_argument(
        "--effort", metavar="KIND", help="torque or current (default: what its unit or size tells)"
    )
    parser.add_argument(
        "--loaded",
        type=Path,
        nargs="+",
        default=[],
        metavar="LOG",
        help="further logs, with a weighed payload at the tool, which fix the gains of currents",
    )
    parser.add_argument("--payload", metavar="KG", help="that payload's mass")
    add_topic_and_range(parser)
    planning = parser.add_argument_group("planning the motion to log, in place of LOG")
    planning.add_argument("--excitation", type=Path, metavar="plan.csv", help="a new file")
    planning.add_argument("--start", metavar="q1,..", help="the pose around which it moves")
    planning.add_argument("--duration", default="20", metavar="S", help="seconds (default: 20)")
    planning.add_argument(
        "--headroom",
        default="0.4",
        metavar="SHARE",
        help="of each limit, left unused (default: 0.4)",
    )
    planning.add_argument(
        "--tracking-task", type=Path, metavar="follow.yaml", help="also write a task for `hardware`"
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    import arm_learning as al
    from arm_core.recordings.recording import parse_range
    from arm_learning.identification import UNCERTAINTY, terminal_text
    from arm_learning.saving import ROBOT, check_folder

    if arguments.excitation:
        return _plan_excitation(arguments)
    if not arguments.logs:
        raise al.InputError("give a log, or plan a motion to log with --excitation and --start")
    check_folder(arguments.out, [arguments.task, *arguments.logs], (ROBOT, UNCERTAINTY))
    result = al.identify(
        arguments.task,
        arguments.logs,
        effort=arguments.effort,
        loaded=arguments.loaded,
        payload=arguments.payload,
        topic=arguments.topic,
        ranges=[parse_range(text) for text in arguments.range] or None,
    )
    print(terminal_text(result, al.save(result, arguments.out) or arguments.out))
    return result.exit_status


def _plan_excitation(arguments: argparse.Namespace) -> int:
    import arm_learning as al
    from arm_core.files import refuse_to_overwrite_recording

    out, follow = arguments.excitation, arguments.tracking_task
    if arguments.logs or arguments.start is None:
        raise al.InputError("--excitation needs --start, and no log")
    refuse_to_overwrite_recording(*filter(None, (out, follow)))
    plan = al.excite(arguments.task, arguments.start, arguments.duration, arguments.headroom)
    tracking = follow and al.tracking_task(plan, out)
    al.save(plan, out)
    swing = abs(plan.motion.position - plan.motion.position[0]).max()
    print(f"Wrote {out}. No joint goes farther than {swing:.2g} rad or m; clear that space.")
    if tracking:
        al.save(tracking, follow)
        print(f"Wrote {follow}. Run it with `arm-learning hardware`, and identify from its bag.")
    else:
        print("Run it with `arm-learning execute`, beside `arm-learning record`.")
    return 0
