"""The experiments of the two papers. Each module has `run(out)`."""
