"""Controller, guard, agents and recorder, on the topics of a driver that runs already."""

from arm_learning.system import arguments
from arm_learning.system.description import hardware_nodes
from arm_learning.system.launching import launch_description


def generate_launch_description():
    return launch_description(arguments.HARDWARE, hardware_nodes)
