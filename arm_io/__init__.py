"""Task files, recordings, message conversion, and what all nodes share."""
