"""Writing the journal and the run folder, and mirroring them to MLflow."""
