"""tuner, through `Model.fit` and `run_trial`."""

import statistics
from collections.abc import Iterator
from typing import Any

from scipy.sparse import csr_array

from benchmarks.workers.job import Job, K, median_seconds, seconds, serve, top_lists
from tuner.data import DataOptions, load
from tuner.search.trial import Task, run_trial
from tuner_models import model_class
from tuner_models.base import Context, Model
from tuner_models.scorers import Scorer

WARM_UP_USERS = 200


def time_epoch(job: Job, train: csr_array) -> dict[str, Any]:
    model = model_class(job.model)(**job.settings | {"epochs": job.rounds + 1})
    fit = model.fit(train, Context())
    if job.steps:
        # `fit` stops only between epochs. To spare a long one, the kernels are warmed on a few
        # users, and the time is that of the first epoch with its set-up.
        list(model.fit(train[:WARM_UP_USERS], Context()))
        return {"seconds": seconds(lambda: next(fit))}
    scorers = [next(fit)]
    times = [seconds(lambda: scorers.append(next(fit))) for _ in range(job.rounds)]
    lists = {"lists": top_lists(job, scorers[-1].scores)} if job.lists else {}
    return {"seconds": statistics.median(times), **lists}


def fitted(scorer: Scorer) -> Model:
    class Fitted(Model):
        def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
            yield scorer

    return Fitted()


def run(job: Job) -> dict[str, Any]:
    split = load(DataOptions(data=job.source)).split
    if job.work == "epoch":
        return time_epoch(job, split.train)

    def new_task() -> Task:
        # Under this protocol each user gets one list with train masked, as from the peers.
        return Task(split, ("ndcg",), K, "audit")

    def trial(model: Model, task: Task) -> object:
        return list(run_trial(model, task, Context(), evaluations=1, strengths=1))

    model = model_class(job.model)(**job.settings)
    if job.work == "fit":
        return {"seconds": median_seconds(lambda: trial(model, new_task()), job.rounds)}
    fit, task = model.fit(split.train, Context()), new_task()
    ready = fitted(next(fit))
    return {"seconds": median_seconds(lambda: trial(ready, task), job.rounds)}


if __name__ == "__main__":
    serve(run)
