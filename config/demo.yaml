# The demo's task: the vertical two-link arm tracks the reference of Kamalapurkar et al.
robot: two_link
model_uncertainty: 0  # the simulated arm is just what its URDF says, as no real one is
reference:
  sinusoid: {amplitude: [0.5, 0.3333333333333333], frequency: [2, 3]}
cost:
  - {feature: torque_error, weight: [1, 1]}
  - {feature: position, weight: [10, 10]}
  - {feature: velocity, weight: [2, 2]}
