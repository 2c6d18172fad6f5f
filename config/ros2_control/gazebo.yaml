# For the profile `gz_ros2_control`: name this file in the plugin's <parameters>.
controller_manager:
  ros__parameters:
    update_rate: 1000  # no faster than Gazebo's physics step
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    effort_controller:
      type: forward_command_controller/ForwardCommandController

effort_controller:
  ros__parameters:
    joints: [shoulder, elbow]
    interface_name: effort
