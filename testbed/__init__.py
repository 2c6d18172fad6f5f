"""What tests and benchmarks share: tasks, outside solvers and peers. It is not installed."""
