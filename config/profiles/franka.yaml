# A Franka FR3 or Panda through franka_ros2 (config/ros2_control/franka.yaml). Read against
# franka_ros2 v3.4.0 and franka_description 1.0.1. Not yet run on hardware.
states_topic: franka/joint_states   # `joint_states` is a 30 Hz copy
commands_topic: effort_controller/commands
joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
prefix: fr3_                # the task may have another, such as panda_ or left_fr3_
rate: 1000
adds_gravity: true          # and it compensates its own friction
effort: torque              # tau_J, measured on the link side, with gravity
torque_limit: [87, 87, 87, 87, 12, 12, 12]
velocity_limit: [2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26]   # the FR3's; a Panda's URDF has lower ones
torque_rate_limit: 1000     # libfranka's kMaxTorqueRate
