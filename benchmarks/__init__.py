"""Benchmarks. Each module prints Markdown tables: `python -m benchmarks.<name>`."""
