# For the profile `franka`: merge this into franka_bringup/config/controllers.yaml.
# `/**` lets it apply in any namespace, as the driver's own entries do. Name the joints as
# your URDF does.
/**:
  controller_manager:
    ros__parameters:
      update_rate: 1000
      joint_state_broadcaster:
        type: joint_state_broadcaster/JointStateBroadcaster
      effort_controller:
        type: forward_command_controller/ForwardCommandController

  effort_controller:
    ros__parameters:
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      interface_name: effort
