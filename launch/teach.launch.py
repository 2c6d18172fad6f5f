"""Agents that learn while a person guides the arm, and the recorder. With a profile, it floats."""

from arm_learning.system import arguments
from arm_learning.system.launching import launch_description
from arm_learning.system.teach import teach_nodes


def generate_launch_description():
    return launch_description(arguments.TEACH, teach_nodes)
