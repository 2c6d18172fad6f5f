"""Both actor-critic laws, their training, safety, and their nodes."""
