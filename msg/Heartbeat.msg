# The controller's sign of life, for the guard.

uint64 activation       # a random number, new each time the controller is activated
bool commanding         # whether it is sending commands
string fault            # its latched fault, if any
float64[] disturbance   # estimated torque from outside the model, in the order of the task's joints
uint32 stalls           # how often it has been silent for so long that the guard might have taken over
