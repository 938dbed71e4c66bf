"""WarpRec's reader, data loaders and models, without the cost of Ray and Lightning's trainer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars
import torch
from warprec.data import Dataset
from warprec.data.reader import LocalReader
from warprec.data.schema import SplitSpec
from warprec.data.splitting import Splitter
from warprec.utils.registry import model_registry

from benchmarks.workers.job import (
    SCORED_EPOCHS,
    Job,
    epoch_seconds,
    median_seconds,
    seconds,
    serve,
    top_lists,
)
from benchmarks.workers.warprec_names import warprec_params


def read(job: Job) -> Dataset:
    """It cannot read the real data sets' layouts, so it gets those already split."""
    reader = LocalReader()
    if job.source.endswith(".csv"):
        shares = (SplitSpec("random_holdout", share) for share in (0.2, 0.125))
        rows = reader.read_tabular(job.source, sep=",")
        train, validation, _ = Splitter().split_transaction(rows, None, *shares)
    else:
        files = (Path(job.folder, f"{part}.tsv") for part in ("train", "validation", "test"))
        train, validation, _ = (reader.read_tabular(str(file)) for file in files)
    dataset = Dataset(train, validation)
    dataset.train_set.get_sparse()
    return dataset


def time_epoch(job: Job) -> dict[str, Any]:
    train, validation = (
        polars.DataFrame(job.pairs(part), schema=["user_id", "item_id"], orient="row")
        for part in ("train", "validation")
    )
    dataset = Dataset(train, validation, batch_size=256, evaluation_set="Validation")
    params = warprec_params(job.settings)
    model = model_registry.get(
        job.model, params=params, info=dataset.info(), interactions=dataset.train_set, seed=0
    )
    model.log = lambda *args, **options: None  # there is no Lightning trainer to log to
    loader = model.get_dataloader(dataset.train_set, dataset.train_session, seed=0)
    optimiser = model.configure_optimizers()

    def train(batches: Iterator[Any]) -> None:
        for index, batch in enumerate(batches):
            optimiser.zero_grad()
            model.training_step(batch, index).backward()
            optimiser.step()

    if not job.scored:
        return {"seconds": epoch_seconds(loader, len(loader), train)}
    taken = min(seconds(lambda: train(iter(loader))) for _ in range(SCORED_EPOCHS))
    model.eval()
    # WarpRec numbers ids in sorted order, so its numbers are ours.
    lists = top_lists(job.matrix(), lambda users: model.predict(torch.as_tensor(users)))
    return {"seconds": taken, "lists": lists}


def run(job: Job) -> dict[str, Any]:
    return (
        time_epoch(job) if job.work == "epoch" else {"seconds": median_seconds(lambda: read(job))}
    )


if __name__ == "__main__":
    serve(run)
