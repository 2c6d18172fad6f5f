<?xml version="1.0"?>
<!-- A vertical two-link arm with unit masses, lengths and inertias. At zero both links point
     along x; a positive angle lifts them, and a shoulder angle of pi/2 is upright. -->
<robot name="two_link">
  <link name="base"/>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.5 0 0"/>
      <mass value="1"/>
      <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.5 0 0"/>
      <geometry><box size="1 0.06 0.06"/></geometry>
    </visual>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0.5 0 0"/>
      <mass value="1"/>
      <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.5 0 0"/>
      <geometry><box size="1 0.06 0.06"/></geometry>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="shoulder" type="continuous">
    <parent link="base"/>
    <child link="upper_arm"/>
    <axis xyz="0 -1 0"/>
    <limit effort="200" velocity="20"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="1 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit effort="200" velocity="20"/>
  </joint>
  <joint name="wrist" type="fixed">
    <parent link="forearm"/>
    <child link="tip"/>
    <origin xyz="1 0 0"/>
  </joint>
</robot>
