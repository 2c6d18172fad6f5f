"""Moved to `testbed`."""

from testbed.control_peers import node_models

__all__ = ["node_models"]
