"""The commands, the Python API, the demo runner and the report."""
