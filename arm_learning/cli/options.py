"""Options that several commands share."""

import argparse


def add_start_and_duration(parser: argparse.ArgumentParser, default: str = "") -> None:
    """Declare `--start` and `--duration`, which is optional if its `default` is described."""
    parser.add_argument(
        "--start",
        required=True,
        metavar="q1,..,v1,..",
        help="joint positions, then velocities; positions alone mean at rest. "
        "Write --start=-1,0 with an equals sign when the first number is negative",
    )
    usual = default and f" (default: {default})"
    parser.add_argument(
        "--duration", required=not default, metavar="S", help=f"seconds, from time 0{usual}"
    )


def add_topic_and_range(parser: argparse.ArgumentParser) -> None:
    """Declare `--topic` and `--range`, which choose the part of a recording to use."""
    parser.add_argument("--topic", metavar="T", help="the bag's topic, where several would do")
    parser.add_argument(
        "--range",
        action="extend",
        nargs="+",
        default=[],
        metavar="A:B",
        help="use only these seconds, as `inspect` shows them; give several for several motions",
    )
