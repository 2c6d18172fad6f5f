"""The whole system as ROS 2 processes: which nodes, how they run, and what users see of them."""
