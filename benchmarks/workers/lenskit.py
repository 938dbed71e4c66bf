"""LensKit's BPR and EASE, through its own trainers."""

from typing import Any

import pandas
from lenskit.data import Dataset, from_interactions_df
from lenskit.flexmf import FlexMFImplicitScorer
from lenskit.knn import EASEScorer
from lenskit.training import TrainingOptions

from benchmarks.workers.job import Job, epoch_seconds, ranked, serve, timed, top_lists

OPTIONS = TrainingOptions(device="cpu", rng=0)


def bprmf(job: Job, data: Dataset) -> dict[str, Any]:
    scorer = FlexMFImplicitScorer(
        preset="bpr",
        embedding_size=job.settings["dim"],
        batch_size=job.settings["batch"],
        learning_rate=job.settings["lr"],
        regularization=job.settings["l2"],
        reg_method="AdamW",  # dense, as ours is; "L2" selects SparseAdam, another update
    )
    trainer = scorer.create_trainer(data, OPTIONS)
    epoch, drawing = timed(lambda: list(trainer.epoch_data().batches()))

    def train(some: Any) -> None:
        for batch in some:
            trainer.train_batch(batch)
            trainer.opt.zero_grad()

    return {"seconds": drawing + epoch_seconds(epoch, len(epoch), train)}


def ease(job: Job, data: Dataset) -> dict[str, Any]:
    """Its own scorer takes one user at a time, so the weights are applied in blocks here."""
    train = job.matrix()
    scorer = EASEScorer(regularization=job.settings["l2"] * train.nnz / min(train.shape))
    _, fitting = timed(lambda: scorer.train(data, OPTIONS))
    weights = scorer.weights.copy(order="C")
    return ranked(train, lambda _: top_lists(train, lambda some: train[some] @ weights), fitting)


def run(job: Job) -> dict[str, Any]:
    frame = pandas.DataFrame(job.pairs("train"), columns=["user_id", "item_id"])
    return {"bprmf": bprmf, "ease": ease}[job.model](job, from_interactions_df(frame))


if __name__ == "__main__":
    serve(run)
