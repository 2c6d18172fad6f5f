"""The recorder node's parameters."""

from arm_core.ros.parameters import Parameter

PARAMETERS = (
    Parameter("out", "", "The bag's folder, which must be new or empty."),
    Parameter(
        "topics",
        "",
        "Topics to record, separated by commas. By default all joint states and this package's "
        "topics, in the node's namespace and below.",
    ),
    Parameter("extra_topics", "", "Topics to record besides those, such as a driver's states."),
    Parameter(
        "agents",
        0,
        "How many agents' topics to subscribe to at once; others are found as they appear.",
        limits=(0, 10_000),
    ),
    Parameter(
        "duration", 0.0, "Seconds after which to stop; 0 waits for a signal.", limits=(0.0, 1e7)
    ),
    Parameter("list_topics", False, "Whether the closing account has a line for every topic."),
)
