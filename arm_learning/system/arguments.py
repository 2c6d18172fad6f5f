"""The options of `demo`, `teach` and `hardware`, which are also the launch files' arguments."""

import argparse
from collections.abc import Iterable

from arm_core.ros.parameters import Parameter

_SHARED = (
    Parameter("agents", 5, "how many IOC agents"),
    Parameter("graph", "ring", "ring, path, star, complete, or a file of edges"),
    Parameter("seed", 0, "seeds the displacements"),
    Parameter("out", "", "the output folder; by default a new one"),
    Parameter("view", False, "show the arm and the agents' estimates in a browser"),
)
DEMO = (
    Parameter("task", "", "a task file with weights; by default the vertical two-link arm"),
    *_SHARED,
    Parameter("realtime", False, "run by the clock instead of in lockstep"),
    Parameter("teach", False, "a simulated hand guides the arm, which then does it alone"),
    Parameter("namespace", "", "the nodes' namespace; by default one that nothing else has"),
)
# A default of None makes an argument required.
HARDWARE = (
    Parameter("task", None, "a task file with weights"),
    Parameter("profile", None, "the driver's profile: a file, or the name of a shipped one"),
    *_SHARED,
    Parameter("namespace", "", "the driver's namespace"),
    Parameter("activate", False, "start to move the arm as soon as every check passes"),
    Parameter("excitation", 0, "how many small displacements to make for the agents"),
    Parameter("law", "task", "rollout or paper; the paper's runs only when named here"),
    Parameter("use_sim_time", False, "follow /clock, whatever the profile says"),
)
TEACH = (
    Parameter("task", None, "a task file, which needs only `robot`"),
    Parameter("profile", "", "a driver's profile, to float the arm; without one it only listens"),
    *(argument for argument in _SHARED if argument.name != "seed"),
    Parameter("topic", "", "where the states are, without a profile; by default joint_states"),
    Parameter("group", 0, "which group of moves to learn; 0 takes the first that is repeated"),
    *(a for a in HARDWARE if a.name in ("namespace", "use_sim_time")),
    Parameter("activate", False, "float the arm as soon as every check passes"),
)


def add_options(parser: argparse.ArgumentParser, arguments: Iterable[Parameter]) -> None:
    """Declare `arguments` as command-line options."""
    for argument in arguments:
        option, default = f"--{argument.name.replace('_', '-')}", argument.default
        if isinstance(default, bool):
            parser.add_argument(option, action="store_true", help=argument.description)
        elif default is None:
            parser.add_argument(option, required=True, help=argument.description)
        else:
            text = argument.description + (f" (default: {default})" if default != "" else "")
            parser.add_argument(option, type=type(default), default=default, help=text)
