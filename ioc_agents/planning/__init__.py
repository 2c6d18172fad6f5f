"""The forward problem: the motion that a cost makes optimal."""
