"""Learn a motion from people's demonstrations, or a cost's weights, and write a report."""

import argparse
from pathlib import Path

from arm_learning.cli.options import add_topic_and_range


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "task", type=Path, metavar="TASK", help="the robot alone, or with a cost to be weighted"
    )
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="a bag or a CSV file"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("learned"),
        metavar="DIR",
        help="the folder for result.json, task.yaml and report.html (default: learned)",
    )
    parser.add_argument(
        "--group",
        type=int,
        metavar="N",
        help="which of people's routes to learn (default: the first that was shown more than once)",
    )
    parser.add_argument(
        "--agents", type=int, metavar="N", help="share the motions among N agents (default: none)"
    )
    parser.add_argument(
        "--graph", metavar="G", help="ring (default), path, star, complete, or a file of edges"
    )
    parser.add_argument(
        "--protocol", metavar="P", help="gossip (default), standby, projection or least_squares"
    )
    add_topic_and_range(parser)
    parser.add_argument(
        "--no-effort", action="store_true", help="leave out an effort that is not the joint torque"
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    import arm_learning as al
    from arm_core.recordings.recording import parse_range
    from arm_learning.report.words import terminal_text
    from arm_learning.saving import check_folder

    check_folder(arguments.out, [arguments.task, *arguments.recordings])
    result = al.learn(
        arguments.task,
        arguments.recordings,
        agents=arguments.agents,
        graph=arguments.graph,
        protocol=arguments.protocol,
        topic=arguments.topic,
        ranges=[parse_range(text) for text in arguments.range] or None,
        use_effort=not arguments.no_effort,
        group=arguments.group,
    )
    folder = al.save(result, arguments.out) or arguments.out
    print(result.text(folder) if result.task.from_people else terminal_text(result, folder))
    return int(result.exit_status)
