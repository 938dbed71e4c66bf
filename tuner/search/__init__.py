"""The search: what to try, how one trial runs, where it runs and how it is recorded."""
