# A Universal Robots arm with direct torque control, which needs PolyScope 5.25.1 or later
# (config/ros2_control/universal_robots.yaml). Read against Universal_Robots_ROS2_Driver 696e1a7.
# Not yet run on hardware.
states_topic: joint_states
commands_topic: forward_effort_controller/commands
joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
prefix: ""                  # the task's joints may have the driver's tf_prefix
rate: 500
adds_gravity: true
effort: current             # actual_current, in amperes
torque_rate_limit: 1000     # the driver states none; this is our cautious choice
# At exit, give the arm back to the controller that the driver starts with on Jazzy and Kilted. On
# its main branch that is joint_trajectory_controller. Without --strict, a switch that stops ours
# and starts nothing counts as a success.
handover: [ros2, control, switch_controllers, --strict,
           --controller-manager, "{namespace}/controller_manager",
           --deactivate, forward_effort_controller, --activate, scaled_joint_trajectory_controller]
