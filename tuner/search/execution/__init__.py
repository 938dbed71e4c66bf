"""Running jobs on Ray."""
