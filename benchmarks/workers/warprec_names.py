"""WarpRec's names for our hyperparameters. Importable without WarpRec."""

from typing import Any

NAMES = {
    "dim": "embedding_size",
    "layers": "n_layers",
    "batch": "batch_size",
    "lr": "learning_rate",
    "l2": "reg_weight",
}


def warprec_params(settings: dict[str, Any]) -> dict[str, Any]:
    return {NAMES.get(name, name): value for name, value in settings.items()}
