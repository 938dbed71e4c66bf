"""Models that need no message passing."""
