"""Find the cheapest motion under a task's cost, within the arm's limits and clear of obstacles."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from arm_learning.cli.options import add_start_and_duration

if TYPE_CHECKING:
    from arm_core.model.kinematics import Pose
    from arm_core.optimal.planner import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "task", type=Path, metavar="TASK", help="a task file with weights, or one that learn wrote"
    )
    add_start_and_duration(parser, default="that of people's demonstrations")
    parser.add_argument("--out", type=Path, required=True, metavar="plan.csv", help="a new file")
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument(
        "--goal", metavar="q1,..", help="joint positions (default: the task's, or the one shown)"
    )
    goal.add_argument(
        "--goal-position", metavar="x,y,z", help="where --link is to end, in the URDF's root frame"
    )
    parser.add_argument("--goal-rpy", metavar="r,p,y", help="its orientation there (default: free)")
    parser.add_argument("--link", metavar="NAME", help="the link to place (default: the tool)")
    for option, metavar, what, of_link in (
        ("--via", "q1,..", "joint positions", False),
        ("--via-position", "x,y,z[,r,p,y]", "a place for --link", True),
    ):
        parser.add_argument(
            option,
            dest="via",
            action="append",
            default=[],
            type=lambda text, of_link=of_link: (of_link, text),  # type: ignore[misc]
            metavar=metavar,
            help=f"{what} to pass through; repeat it for more, in order",
        )
    parser.add_argument(
        "--via-at",
        metavar="SHARE,..",
        help="when to pass each, as a share of the duration (default: when it is nearest)",
    )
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
    from arm_core.files import refuse_to_overwrite_recording
    from arm_core.inputs import within

    out, follow = arguments.out, arguments.tracking_task
    for path in filter(None, (out, follow)):
        refuse_to_overwrite_recording(path)
        if path.is_dir():
            raise al.InputError(f"{path}: it exists, and is a folder; give a new file's name")
    if follow and follow.resolve() == out.resolve():
        raise al.InputError(f"{out}: it cannot hold both the plan and the task; give two names")
    goal, via = _poses(arguments)
    task = al.load_task(arguments.task)
    with within(arguments.task):
        plan = al.plan(
            task,
            arguments.start,
            arguments.duration,
            goal=goal,
            via=via,
            via_at=arguments.via_at,
            step=arguments.step,
            headroom=arguments.headroom,
        )
        tracking = follow and al.tracking_task(plan, out)
    al.save(plan, out)
    if follow:
        try:
            al.save(tracking, follow)
        except al.InputError:
            if out.is_file() and not out.is_symlink():
                out.unlink()
            raise
    print(
        f"Wrote {len(plan.motion.time)} rows, {plan.motion.step:g} s apart, to {out}. It ends at "
        f"rest after {plan.duration:g} s. The cost is {plan.cost:.6g}; the largest final error is "
        f"{plan.error:.2g}."
    )
    if any(not isinstance(pose, str | None) for pose in (goal, *via)):
        print(_link_at_the_end(plan, arguments.link))
    print(_clearance(plan))
    if follow:
        print(f"Wrote {follow}, whose reference is the plan.")
    else:
        print("To follow it with track or hardware, plan with --tracking-task follow.yaml.")
    return 0


def _poses(arguments: argparse.Namespace) -> tuple["str | Pose | None", list["str | Pose"]]:
    """The goal and the via points."""
    from arm_core.errors import InputError
    from arm_core.model.kinematics import Pose
    from arm_learning.values import split_numbers

    goal, link = arguments.goal, arguments.link
    if arguments.goal_position is not None:
        rpy = None if arguments.goal_rpy is None else split_numbers(arguments.goal_rpy)
        goal = Pose(split_numbers(arguments.goal_position), rpy, link)
    elif arguments.goal_rpy is not None:
        raise InputError("--goal-rpy goes with --goal-position; add that")
    elif link and not any(of_link for of_link, _ in arguments.via):
        raise InputError("--link goes with --goal-position or --via-position; add one")
    via: list[str | Pose] = []
    for of_link, text in arguments.via:
        numbers = split_numbers(text)
        via.append(Pose(numbers[:3], numbers[3:] or None, link) if of_link else text)
    return goal, via


def _link_at_the_end(plan: "Plan", link: str | None) -> str:
    from arm_core.model.kinematics import link_positions, tool_link

    link = link or tool_link(plan.task.arm)
    place = link_positions(plan.task.arm, link, plan.motion.position[-1:])[0]
    return f"Link '{link}' ends at {', '.join(f'{x:.4f}' for x in place.round(4) + 0.0)} m."


def _clearance(plan: "Plan") -> str:
    from arm_core.model.scene import scene_of

    scene = scene_of(plan.task)
    lines = [
        f"The least clearance is {gap.distance:.3f} m, between {gap.link} and {gap.other} "
        f"at {gap.time:.2f} s."
        for gap in plan.gaps
    ]
    if scene.own.all():
        why = "no motion can reach them" if scene.obstacles else "the task has none"
        lines.append(f"No clearance from obstacles was checked: {why}.")
    if scene.unchecked:
        lines.append(f"No self-collision was checked: {scene.unchecked}.")
    return "\n".join(lines)
