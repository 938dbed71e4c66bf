"""One point of a search as a folder that recommends. Loading it needs no Ray, Optuna or MLflow."""
