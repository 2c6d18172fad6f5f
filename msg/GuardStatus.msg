# What the guard is doing.

bool ready              # it has sound states, hears the controller, and is not exiting
uint64 taken_from       # the activation from which it has taken the arm; 0 while it only watches
float64[] command       # the last command to the driver, in the order of the task's joints
uint32 stalls           # as in the last heartbeat: this status was made after hearing that one
