"""Identifying an arm from logs of its positions and efforts, with its URDF as the prior."""
