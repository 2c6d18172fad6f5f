"""Run the experiment of one of the two papers, and plot it."""

import argparse
import importlib
from pathlib import Path

EXPERIMENTS = ("tracking", "ioc")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "experiment",
        choices=EXPERIMENTS,
        type=str.lower,
        help="tracking: Kamalapurkar et al.; ioc: Jin and Mou",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="for the plots and the figures"
    )


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    from arm_core.files import refuse_to_overwrite_recording

    refuse_to_overwrite_recording(arguments.out)
    importlib.import_module(f"arm_learning.experiments.{arguments.experiment}").run(arguments.out)
    return 0
