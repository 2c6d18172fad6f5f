"""The agent node's parameters."""

from arm_core import topics
from arm_core.ros.parameters import Parameter
from ioc_agents.graph import MAX_AGENTS, SHAPES

PROTOCOL_NAMES = ("gossip", "standby", "projection", "least_squares")
MEMORY, MOST_MEMORY = 50, 1000

PARAMETERS = (
    Parameter("task", "", "Path of the task file. Any weights in it are discarded."),
    Parameter("task_text", "", "The task as YAML text, in place of `task`."),
    Parameter("agents", 5, "How many agents there are, on all computers.", (1, MAX_AGENTS)),
    Parameter("graph", "ring", f"One of {', '.join(SHAPES)}, or the path of a file of edges."),
    Parameter("protocol", PROTOCOL_NAMES[0], "How the agents agree.", choices=PROTOCOL_NAMES),
    Parameter("id", 0, "The first agent that this process hosts, from 0.", (0, MAX_AGENTS - 1)),
    Parameter("hosted", 1, "How many agents this process hosts, from `id` on.", (1, MAX_AGENTS)),
    Parameter(
        "recording",
        "",
        "A bag or CSV file, or a pattern like demo*.csv, to share out among the hosted agents "
        "in place of a live topic.",
    ),
    Parameter(
        "memory",
        MEMORY,
        "How many live demonstrations each agent keeps: the newest. The same on all agents.",
        (1, MOST_MEMORY),
    ),
    Parameter(
        "glimpse",
        0,
        "See only so many steps of 0.04 s of each of the controller's returns; 0 sees all of it.",
        (0, 1000),
    ),
    Parameter(
        "states_topic",
        topics.JOINT_STATES,
        "Where to listen if the task has no `cost`. With one, agents listen on `tracking`.",
    ),
    Parameter(
        "group",
        0,
        "Which group of people's demonstrations to learn; 0 takes the first that is repeated.",
        (0, 1000),
    ),
)
