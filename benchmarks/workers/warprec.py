"""WarpRec's data loaders, models and evaluator, without the cost of Ray and Lightning's trainer."""

from collections.abc import Iterator
from typing import Any

import polars
import torch
from warprec.data import Dataset
from warprec.evaluation import Evaluator
from warprec.utils.registry import model_registry

from benchmarks.workers.job import Job, K, epoch_seconds, median_seconds, serve, top_lists
from benchmarks.workers.warprec_names import warprec_params

# Its versions of all our metrics would more than double its time.
METRICS = ["nDCG", "Recall", "APLT"]


def build(job: Job, dataset: Dataset) -> Any:
    params = warprec_params(job.settings)
    if job.model == "ngcf":
        params |= {
            "weight_size": [params["embedding_size"]] * params["n_layers"],
            "node_dropout": 0,
        }
    return model_registry.get(
        job.model, params=params, info=dataset.info(), interactions=dataset.train_set, seed=0
    )


def time_epoch(job: Job, dataset: Dataset) -> dict[str, Any]:
    model = build(job, dataset)
    model.log = lambda *args, **options: None  # there is no Lightning trainer to log to
    loader = model.get_dataloader(dataset.train_set, dataset.train_session, seed=0)
    optimiser = model.configure_optimizers()

    def train(batches: Iterator[Any]) -> None:
        for index, batch in enumerate(batches):
            optimiser.zero_grad()
            model.training_step(batch, index).backward()
            optimiser.step()

    result: dict[str, Any] = {"seconds": epoch_seconds(job, loader, len(loader), train)}
    if job.lists:
        model.eval()
        # WarpRec numbers ids in sorted order, so its numbers are ours.
        result["lists"] = top_lists(job, lambda u: model.predict(torch.arange(u.start, u.stop)))
    return result


def run(job: Job) -> dict[str, Any]:
    train, validation = (
        polars.DataFrame(job.pairs(part), schema=["user_id", "item_id"], orient="row")
        for part in ("train", "validation")
    )
    dataset = Dataset(train, validation, batch_size=256, evaluation_set="Validation")
    if job.work == "epoch":
        return time_epoch(job, dataset)

    def fit_and_rank() -> None:
        evaluator = Evaluator(METRICS, [K], train_set=dataset.train_set.get_sparse())
        loader = dataset.get_evaluation_dataloader()
        evaluator.evaluate(build(job, dataset), loader, "full", dataset)
        evaluator.compute_results()

    return {"seconds": median_seconds(fit_and_rank, job.rounds)}


if __name__ == "__main__":
    serve(run)
