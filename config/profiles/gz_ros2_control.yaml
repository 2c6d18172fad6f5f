# Gazebo through gz_ros2_control (config/ros2_control/gazebo.yaml). Read against gz_ros2_control
# e19b0ef. Not yet run on Gazebo or on hardware.
states_topic: joint_states
commands_topic: effort_controller/commands
joints: [shoulder, elbow]   # in the order of the effort controller's `joints`
rate: 1000
adds_gravity: false         # commands go to the joints as they are
effort: none                # all zero in releases before 2025
torque_rate_limit: 2000
use_sim_time: true          # the plugin forces it on the controller manager
