# A Franka arm through franka_ros2 (config/ros2_control/franka.yaml). Read against franka_ros2
# v0.1.13. Not yet run on hardware.
states_topic: franka/joint_states   # `joint_states` is a 30 Hz copy
commands_topic: effort_controller/commands
# Later drivers name the joints after the model, such as fr3_joint1.
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
rate: 1000
adds_gravity: true          # and it compensates its own friction
effort: torque              # tau_J, measured on the link side, with gravity
torque_limit: [87, 87, 87, 87, 12, 12, 12]
torque_rate_limit: 1000     # libfranka's kMaxTorqueRate
