"""Bags and CSV files, and the way from their rows to motions."""
