"""Options that several commands share."""

import argparse


def add_start_and_duration(parser: argparse.ArgumentParser) -> None:
    """Declare `--start` and `--duration`."""
    parser.add_argument(
        "--start",
        required=True,
        metavar="q1,..,v1,..",
        help="joint positions, then velocities; positions alone mean at rest. "
        "Write --start=-1,0 with an equals sign when the first number is negative",
    )
    parser.add_argument("--duration", required=True, metavar="S", help="seconds, from time 0")
