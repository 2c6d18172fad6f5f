robot: two_link
reference:
  goal: [1, 0.5]
cost:
  - {feature: torque_error, weight: [1, 2]}
  - {feature: position, weight: [100, 50]}
  - {feature: velocity, weight: [6, 4]}
