"""Quality of service, by what a topic is for."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# Best effort matches every driver, and a controller has no use for an old state. The depth leaves
# room for a second publisher with other joints.
STATES = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
# Reliable matches every driver.
COMMANDS = QoSProfile(depth=1)
# For streams of which every message counts: ten seconds at 500 Hz.
LOSSLESS = QoSProfile(depth=5000)
# A late subscriber gets the last message.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
