"""Topic names. All are relative, so namespaces and remapping work."""

JOINT_STATES = "joint_states"
COMMANDS = "effort_controller/commands"
JOINT_TRAJECTORY = "joint_trajectory"
ROBOT_DESCRIPTION = "robot_description"
DIAGNOSTICS = "diagnostics"
TRACKING = "tracking"
CRITIC = "critic"
HEARTBEAT = "heartbeat"
GUARD = "guard"


def consensus(agent: int) -> str:
    """Where an agent talks to its neighbours."""
    return f"agent_{agent}/consensus"


def estimate(agent: int) -> str:
    """Where an agent reports its weights."""
    return f"agent_{agent}/estimate"
