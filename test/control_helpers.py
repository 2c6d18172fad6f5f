"""What the controller's tests share."""

import numpy as np

SLIDER = """<robot name="slider">
  <link name="base"/>
  <link name="cart"><inertial><mass value="2"/>
    <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="lift" type="prismatic"><parent link="base"/><child link="cart"/>
    <axis xyz="0 0 1"/><limit lower="0" upper="0.6" effort="60" velocity="1"/>
    <dynamics damping="0.5"/></joint>
</robot>"""


def errors(run, since=0.0):
    """Position errors from that time on."""
    return (run.position - run.reference.at(run.time)[0])[run.time >= since]


def rms(run, since):
    """The worst joint's root mean square error."""
    return np.sqrt((errors(run, since) ** 2).mean(axis=0)).max()


def on_reference(task, offset=0.0):
    """The reference's first state, with the position shifted."""
    q, v, _ = task.reference.at(0.0)
    return q + offset, v
