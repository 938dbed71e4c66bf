"""What to try next, and which trainings to stop early."""
