# Plain ros2_control: joint_state_broadcaster, and a forward controller on the effort interfaces
# (config/ros2_control/plain.yaml). Read against ros2_controllers 94e74de. Not yet run on hardware.
#
# Copy this file. Only you can know your joints, your rate, and what your hardware does with gravity.
states_topic: joint_states
commands_topic: effort_controller/commands
joints: [shoulder, elbow]   # in the order of the effort controller's `joints`
rate: 500                   # the controller manager's update_rate
adds_gravity: false         # true if the arm holds itself up under zero torque
effort: torque
torque_rate_limit: 1000     # Nm/s
