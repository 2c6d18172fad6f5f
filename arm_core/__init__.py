"""What the nodes and the commands stand on: models, optimal control, recordings, ROS."""
