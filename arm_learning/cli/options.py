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
