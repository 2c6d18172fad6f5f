# What one agent believes. Arrays of weights are in the order of `names`, and the first weight is 1.

builtin_interfaces/Time stamp
uint16 agent

string[] names
float64[] weights
float64[] lower                 # 95% intervals
float64[] upper
float64[] goals                 # the learned goal, if the task has `goal: unknown`
string status                   # identified, unidentifiable or poor_fit
string reason

# The same, from this agent's own segments alone.
float64[] alone_weights
float64[] alone_lower
float64[] alone_upper
string alone_status
string alone_reason

uint32 demonstrations           # how many the estimate covers, from all agents
uint32 own_demonstrations
bool settled                    # nothing that the agent knows of will change the estimate
uint64 digest                   # settled agents with equal digests have finished, and agree

uint64 round
uint64 bytes_sent
uint64 missed_ticks             # of the `tracking` topic
string[] dropped_causes         # why neighbours' messages were dropped,
uint64[] dropped_counts         # and how often
