# One tick of the controller: the state it saw, the reference at that time, and its answer.
# Units are SI, and every array is in the order of `name`.

builtin_interfaces/Time stamp     # the stamp of the state that this tick answers
uint64 tick                       # counts from 0, so that a reader can see what it missed
float64 time                      # seconds on the reference's clock

# Numbers the demonstrations from 1: stretches in which the controller returns to its reference
# after a displacement, under the task's cost. 0 at all other times.
uint32 demonstration

float64[] position
float64[] velocity
float64[] reference_position
float64[] reference_velocity
float64[] reference_acceleration
float64[] torque                  # commanded until the next tick, with gravity, after limits
float64[] disturbance             # estimated torque from outside the model; the model feels torque + disturbance
string[] name
