"""Record a bag, where `ros2 bag` is not installed."""

import argparse
import json
import re

from arm_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder for the bag")
    parser.add_argument(
        "--topic",
        action="append",
        default=[],
        metavar="T",
        help="a topic to record; repeat it for more (default: joint states and this package's)",
    )
    parser.add_argument("--namespace", default="/", metavar="NS", help="where relative topics are")
    parser.add_argument("--duration", metavar="S", help="seconds to record (default: until Ctrl-C)")


def run(arguments: argparse.Namespace) -> int:
    """Record in the user's own ROS environment, since that is where the robot is."""
    from arm_core import inputs
    from arm_core.recorder import node

    with inputs.within("--duration"):
        duration = inputs.bounded(arguments.duration, 0.1, 1e7) if arguments.duration else 0.0
    namespace = "/" + arguments.namespace.strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise InputError(f"--namespace: '{namespace}' is not valid; use letters, digits, _ and /")
    settings = {
        "out": arguments.out,
        "topics": ",".join(arguments.topic),
        "duration": duration,
        "list_topics": True,
    }
    ros_arguments = ["record", "--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in settings.items():
        ros_arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return node.main(ros_arguments)
