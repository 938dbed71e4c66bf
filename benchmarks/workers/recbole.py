"""RecBole, through its own data loaders and trainer."""

from pathlib import Path
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed
from scipy.sparse import dok_matrix

from benchmarks.workers.job import Job, K, epoch_seconds, median_seconds, serve

MODELS = {"lightgcn": "LightGCN", "ngcf": "NGCF", "dgcf": "DGCF"}
PARTS = ["train", "validation", "test"]
# Its other two, TailPercentage and AveragePopularity, loop in Python and would triple its time.
METRICS = [
    *("NDCG", "Recall", "Precision", "Hit", "MRR", "MAP"),
    *("GiniIndex", "ShannonEntropy", "ItemCoverage"),
]
USERS_PER_BATCH = (64, 256, 1024)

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
        "metrics": METRICS,
        "topk": [K],
        "valid_metric": f"NDCG@{K}",
        "embedding_size": settings["dim"],
        "n_layers": settings["layers"],
        "hidden_size_list": [settings["dim"]] * settings["layers"],
        "train_batch_size": settings["batch"],
        "learning_rate": settings["lr"],
        "reg_weight": settings["l2"],
        "require_pow": True,
        "message_dropout": settings.get("dropout"),
        "n_factors": settings.get("intents"),
        "n_iterations": settings.get("rounds"),
        "cor_weight": settings.get("independence"),
    }
    return Config(MODELS[job.model], "split", config_dict=options)


def run(job: Job) -> dict[str, Any]:
    config = configure(job)
    init_seed(0, reproducibility=True)
    dataset = create_dataset(config)
    train, validation, _ = data_preparation(config, dataset)
    trainer = Trainer(config, get_model(config["model"])(config, train.dataset))
    if job.work == "epoch":
        time = epoch_seconds(
            job, train, len(train), lambda batches: trainer._train_epoch(batches, 0)
        )
        return {"seconds": time}

    def ranking_seconds(users: int) -> float:
        config["eval_batch_size"] = users * dataset.item_num
        loader = type(validation)(config, validation.dataset, validation._sampler)
        return median_seconds(lambda: trainer.evaluate(loader, load_best_model=False), job.rounds)

    # Its exposure metrics need this count, and its collector calls `.cpu()` on whatever it holds.
    n_items = type("Count", (int,), {"cpu": lambda self: self})(dataset.item_num)
    trainer.eval_collector.data_struct.set("data.num_items", n_items)
    return {"seconds": min(map(ranking_seconds, USERS_PER_BATCH))}


if __name__ == "__main__":
    serve(run)
