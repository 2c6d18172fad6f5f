<?xml version="1.0"?>
<!-- The arm of Kamalapurkar et al., which moves in the horizontal plane. Its mass matrix is
     [[p1 + 2 p3 cos q2, p2 + p3 cos q2], [p2 + p3 cos q2, p2]] with p1 = 3.473, p2 = 0.196 and
     p3 = 0.242. The masses and lengths below are one choice that gives those values. -->
<robot name="two_link_horizontal">
  <link name="base"/>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.5 0 0"/>
      <mass value="4"/>
      <inertia ixx="1.277" iyy="1.277" izz="1.277" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.5 0 0"/>
      <geometry><box size="1 0.06 0.06"/></geometry>
    </visual>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0.242 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.137436" iyy="0.137436" izz="0.137436" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.4 0 0"/>
      <geometry><box size="0.8 0.06 0.06"/></geometry>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="shoulder" type="continuous">
    <parent link="base"/>
    <child link="upper_arm"/>
    <axis xyz="0 0 1"/>
    <limit effort="200" velocity="20"/>
    <dynamics damping="5.3" friction="8.45"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="1 0 0"/>
    <axis xyz="0 0 1"/>
    <limit effort="200" velocity="20"/>
    <dynamics damping="1.1" friction="2.35"/>
  </joint>
  <joint name="wrist" type="fixed">
    <parent link="forearm"/>
    <child link="tip"/>
    <origin xyz="0.8 0 0"/>
  </joint>
</robot>
