"""What all nodes share. Only nodes and their launchers import this package."""
