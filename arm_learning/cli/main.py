"""The `arm-learning` command."""

import argparse
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from arm_core.errors import ArmLearningError, InputError

COMMANDS = (
    "demo",
    "hardware",
    "execute",
    "teach",
    "track",
    "identify",
    "learn",
    "plan",
    "view",
    "record",
    "inspect",
    "reproduce",
)


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command. A command's module has `add_arguments` and `run`."""
    parser = argparse.ArgumentParser(
        prog="arm-learning",
        description="Control a robot arm, and learn the cost that its motions minimise.",
        epilog="Exit status: 0 done; 1 failed; 2 bad input; 3 the data does not determine a cost.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"arm_learning.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    # The matrices are small, so BLAS threads would only get in each other's way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    logging.basicConfig(format="%(message)s")
    arguments = build_parser().parse_args(argv)
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `arm-learning ... | head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.filename is None:
            raise
        print(
            f"arm-learning {arguments.command}: {error.filename}: {error.strerror}", file=sys.stderr
        )
        return InputError.exit_status
    except ArmLearningError as error:
        print(f"arm-learning {arguments.command}: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print(f"\narm-learning {arguments.command}: interrupted", file=sys.stderr)
        return 130
