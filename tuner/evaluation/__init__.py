"""From a model and data to points, in this process. Needs no Ray, Optuna or MLflow."""
