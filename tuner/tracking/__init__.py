"""The MLflow store, and a run as it appears there."""
