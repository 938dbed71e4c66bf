"""RecBole, through its own data loaders and trainer."""

from pathlib import Path
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed
from scipy.sparse import dok_matrix

from benchmarks.workers.job import Job, epoch_seconds, serve

MODELS = {"lightgcn": "LightGCN", "ngcf": "NGCF"}
PARTS = ["train", "validation", "test"]
HIDDEN = 64  # of tuner's NGCF, whatever its `dim`

# RecBole's graph models call this method, which SciPy has removed.
dok_matrix._update = lambda self, entries: self._dict.update(entries)


def configure(job: Job) -> Config:
    Path("split").mkdir()
    for part in PARTS:
        header = "user_id:token\titem_id:token"
        np.savetxt(
            f"split/split.{part}.inter", job.pairs(part), "%d\t%d", header=header, comments=""
        )
    settings = job.settings
    options = {
        "data_path": ".",
        "benchmark_filename": PARTS,
        "use_gpu": False,
        "embedding_size": settings["dim"],
        "n_layers": settings["layers"],
        "hidden_size_list": [HIDDEN] * settings["layers"],
        "train_batch_size": settings["batch"],
        "learning_rate": settings["lr"],
        "reg_weight": settings["l2"],
        "require_pow": True,
        "message_dropout": settings.get("dropout"),
    }
    return Config(MODELS[job.model], "split", config_dict=options)


def run(job: Job) -> dict[str, Any]:
    config = configure(job)
    init_seed(0, reproducibility=True)
    dataset = create_dataset(config)
    train, _, _ = data_preparation(config, dataset)
    trainer = Trainer(config, get_model(config["model"])(config, train.dataset))
    taken = epoch_seconds(train, len(train), lambda batches: trainer._train_epoch(batches, 0))
    return {"seconds": taken}


if __name__ == "__main__":
    serve(run)
