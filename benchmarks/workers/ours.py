"""tuner, through `load`, `Model.fit` and `run_trial`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any
from unittest import mock

import torch
from scipy.sparse import csr_array

from benchmarks.workers.job import (
    SCORED_EPOCHS,
    Job,
    K,
    epoch_seconds,
    median_seconds,
    sampled,
    serve,
    timed,
)
from tuner.data import DataOptions, load
from tuner.evaluation.evaluator import Evaluator
from tuner.evaluation.task import Task
from tuner.evaluation.trial import retrain, run_trial, training
from tuner_models import model_class, ops
from tuner_models.base import Context, Model
from tuner_models.scorers import Products, Scorer


def time_epoch(model: Model, task: Task, ctx: Context) -> float:
    """`fit` stops only between epochs, so each of its epochs is cut to the steps that are timed."""
    if not hasattr(model, "draw"):
        with closing(training(model, task, ctx)) as epochs:
            next(epochs)
            return median_seconds(lambda: next(epochs))
    sampler = ops.Sampler(task.split.train, model.batch, False, ops.Noise(0), "cpu")
    triples, drawing = timed(sampler.epoch)
    due: list[torch.Tensor] = []  # the loop holds this list, and finds it refilled at each epoch

    def train(batches: Iterator[torch.Tensor]) -> None:
        due[:] = batches
        next(epochs)

    with (
        mock.patch.object(ops.Sampler, "epoch", return_value=due),
        closing(training(model, task, ctx)) as epochs,
    ):
        return drawing + epoch_seconds(triples, len(triples), train)


def fitted(scorer: Scorer) -> Model:
    class Fitted(Model):
        def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
            yield scorer

    return Fitted()


def run(job: Job) -> dict[str, Any]:
    if job.work == "read":
        return {"seconds": median_seconds(lambda: load(DataOptions(data=job.source)))}
    split, ctx = job.split(), Context(threads=job.threads)
    # Under this protocol each user gets one list with train masked, as from the peers.
    task = Task(split, ("rmse" if job.model == "biases" else "ndcg",), K, "audit")
    if job.work == "rank" and not job.model:
        users, items = job.vectors(split.train)
        model = fitted(Products([ops.dense(users, "cpu"), ops.dense(items.T, "cpu")]))
    else:
        endless = {} if job.work == "fit" else {"epochs": 10_000}
        model = model_class(job.model)(**job.settings | endless)
    if job.work == "rank" and job.model:
        model = fitted(next(retrain(model, task, ctx, [1])).scorer)

    evaluator, latest = Evaluator.of(task, "cpu"), {}
    rank = evaluator.candidates
    evaluator.candidates = lambda scorer: latest.update(rank(scorer)) or dict(latest)
    if job.work == "epoch":
        taken = time_epoch(model, task, ctx)
        if job.scored:
            evaluator.candidates(next(retrain(model, task, ctx, [SCORED_EPOCHS])).scorer)
    else:
        taken = median_seconds(lambda: list(run_trial(model, task, ctx, strengths=1)))
    if not job.scored:
        return {"seconds": taken}
    items, _ = latest["val"].lists(torch.zeros(1, 1).double(), K)
    return {"seconds": taken, "lists": items[0, sampled(len(split.users))].numpy()}


if __name__ == "__main__":
    serve(run)
