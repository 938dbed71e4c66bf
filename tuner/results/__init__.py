"""What a search finds, and how it is read back from a run folder."""
