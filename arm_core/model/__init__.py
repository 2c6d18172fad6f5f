"""The arm, its integrators and references, cost features, and the task. No ROS."""
