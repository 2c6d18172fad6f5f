"""Optimal control: the discrete problem, linear-quadratic solves, and the planner."""
