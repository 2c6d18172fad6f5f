"""Watching an arm: in a browser and as markers in RViz. Nothing here commands."""
