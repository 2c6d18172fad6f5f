"""Inverse optimal control: segments, estimators, consensus, and the agent node."""
