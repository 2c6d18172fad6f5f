"""The parameters of the nodes that talk to the user."""

from arm_core.ros.parameters import Parameter
from ioc_agents.parameters import PARAMETERS as AGENT_PARAMETERS

MONITOR_PARAMETERS = (
    Parameter("task", "", "The task file, with the true weights."),
    Parameter("out", "", "The folder for the result."),
    Parameter("demonstrations", 10, "How many to expect.", (1, 100_000)),
    *(p for p in AGENT_PARAMETERS if p.name in ("agents", "graph", "glimpse")),
)

TEACHER_PARAMETERS = (
    Parameter("task", "", "The task file, of which only the robot is used."),
    Parameter("out", "", "The folder for the result."),
    *(p for p in AGENT_PARAMETERS if p.name in ("agents", "graph", "states_topic", "group")),
    Parameter("keyboard", False, "Take `d` and `q` from standard input."),
)
VIEWER_PARAMETERS = (
    Parameter("task", "", "The task file, for the robot, the reference and the obstacles."),
    Parameter("plan", "", "A plan to draw in place of the task's reference."),
    Parameter("states_topic", "joint_states", "Where the arm's states are."),
    Parameter("agents", 0, "How many agents' estimates to show.", (0, 256)),
    Parameter("demonstrations", False, "Whether a person is giving demonstrations, to be drawn."),
    Parameter("browser", True, "Whether to serve the page, besides publishing `markers`."),
    Parameter("port", 8080, "The page's port, or the first to try.", (1024, 65_000)),
)
