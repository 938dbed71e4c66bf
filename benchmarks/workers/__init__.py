"""One module for each timed system. Each runs as its own process, in its own environment."""
