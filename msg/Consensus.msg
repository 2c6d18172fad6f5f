# What one agent tells its neighbours in one round. It never holds a trajectory.

uint8 format          # the layout's version; any other is dropped
uint16 sender
uint64 session        # drawn anew each time the sender starts
uint64 round          # counts up within a session
uint64 digest         # gossip: a digest of every entry that the sender holds
uint64[] headers      # gossip: key, version, owner, time of recording and rows of each entry sent
uint64[] inventory    # gossip: key and version of every entry held, when neighbours differ
float64[] values      # gossip: the entries' numbers; other protocols: the sender's state
string fingerprint    # of the task without its weights, the graph and the protocol
