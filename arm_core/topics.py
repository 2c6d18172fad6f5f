"""Topic names. All are relative, so namespaces and remapping work."""

JOINT_STATES = "joint_states"
COMMANDS = "effort_controller/commands"
JOINT_TRAJECTORY = "joint_trajectory"
# The controller's copy of each trajectory, for those who only watch.
RECEIVED_TRAJECTORY = f"{JOINT_TRAJECTORY}/received"
ROBOT_DESCRIPTION = "robot_description"
DIAGNOSTICS = "diagnostics"
TRACKING = "tracking"
CRITIC = "critic"
HEARTBEAT = "heartbeat"
GUARD = "guard"
MARKERS = "markers"


def consensus(agent: int) -> str:
    """Where an agent talks to its neighbours."""
    return f"agent_{agent}/consensus"


def estimate(agent: int) -> str:
    """Where an agent reports its weights."""
    return f"agent_{agent}/estimate"
