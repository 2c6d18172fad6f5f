# What the actor-critic law has learned so far.

builtin_interfaces/Time stamp
string law                  # "rollout" or "paper"
float64[] critic_weights
float64[] actor_weights
float64 bellman_error       # equation 16 of Kamalapurkar et al.
