"""What all nodes share. `node` and `qos` import ROS; the others only describe it."""
