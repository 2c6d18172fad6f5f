"""The controller and guard nodes."""
