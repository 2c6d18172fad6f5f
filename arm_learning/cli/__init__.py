"""One module for each command. Each imports its work inside `run`, to keep `--help` quick."""
