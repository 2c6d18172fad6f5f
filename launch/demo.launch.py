"""Simulator, controller, agents and recorder, in a namespace of their own."""

from arm_learning.system import arguments
from arm_learning.system.demo import demo_namespace, demo_nodes
from arm_learning.system.launching import launch_description


def generate_launch_description():
    return launch_description(arguments.DEMO, demo_nodes, demo_namespace())
