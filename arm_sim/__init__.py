"""The simulated arm and its node."""
