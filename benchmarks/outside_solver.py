"""Moved to `testbed`."""

from testbed.outside_solver import Problem, solve

__all__ = ["Problem", "solve"]
