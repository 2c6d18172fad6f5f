"""What `learn` and the demo found, and its files, report and terminal text."""
