format: 1
robot: two_link
joints: [shoulder, elbow]
reference: {recording: plan.csv}
integrator: rk4
step: 0.1
cost:
- feature: torque_error
  weight: [1.0, 2.0334235597579626]
- feature: position
  weight: [105.1965349071894, 51.5626312962714]
- feature: velocity
  weight: [6.72465973061664, 4.115473414622364]
