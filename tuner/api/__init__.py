"""What `tuner.search` and `tuner.open_run` do, for scripts and notebooks."""
