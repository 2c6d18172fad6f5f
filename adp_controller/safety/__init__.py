"""Everything between a control law and a driver that keeps the arm safe. No ROS."""
