"""The parameters of the controller, the guard and their console."""

from arm_core.model.task import LAWS
from arm_core.ros.parameters import Parameter

GUARD_PARAMETERS = (
    Parameter("task", "", "The task file."),
    Parameter("profile", "", "The driver's profile: a file, or the name of a shipped one."),
)

CONTROLLER_PARAMETERS = (
    *GUARD_PARAMETERS,
    Parameter(
        "simulator",
        "none",
        "Drive our simulator instead of a driver: start at once, without guard or envelope.",
        choices=("none", "lockstep", "realtime"),
    ),
    Parameter(
        "law",
        "task",
        "The control law. `task` takes the task file's, but on a driver never the paper's.",
        choices=("task", *LAWS),
    ),
    Parameter(
        "floating", False, "Carry the arm's weight for a person to guide it, and track nothing."
    ),
    Parameter("activate", False, "Activate once, as soon as that is allowed."),
    Parameter("guard", True, "Refuse to track without a guard."),
    Parameter(
        "excitation", 0, "How many displacements to return from, for the agents.", (0, 100_000)
    ),
    Parameter("displacement", 0.05, "Their largest size, in rad.", (0.001, 0.2)),
    Parameter("seed", 0, "Seeds the displacements.", (0, 2**31 - 1)),
    Parameter("listeners", 0, "Subscribers of `tracking` that `activate` waits for.", (0, 1000)),
)

CONSOLE_PARAMETERS = (
    Parameter("agents", 5, "How many agents there are. It shows the first one.", (0, 100_000)),
    Parameter("profile", "", "The driver's profile, of which it shows what to check."),
    Parameter("floating", False, "Whether a person teaches, so that `d` drops a demonstration."),
)
