"""inspect"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""


def run(arguments: argparse.Namespace) -> int:
    """Run the command."""
    raise NotImplementedError
