# `demo --teach`: the hand starts at this goal, and the controller follows the plan with this cost.
# The agents get the robot alone.
robot: two_link
reference:
  goal: [-0.9, 0.5]
cost:
  - {feature: torque_error, weight: [1, 1]}
  - {feature: position, weight: [400, 400]}
  - {feature: velocity, weight: [20, 20]}
