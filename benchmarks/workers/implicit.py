"""implicit's top-k from fitted vectors. It computes no metric."""

from typing import Any

import numpy as np
from implicit.cpu.topk import topk

from benchmarks.workers.job import Job, K, ranked, serve


def run(job: Job) -> dict[str, Any]:
    train = job.matrix()
    if job.model == "popularity":
        users, items = np.ones((train.shape[0], 1), np.float32), np.asarray(train.sum(0)).T.copy()
    else:
        users, items = job.vectors(train)

    def rank(some: np.ndarray) -> np.ndarray:
        known = train[some]
        return topk(items, users[some], K, filter_query_items=known, num_threads=job.threads)[0]

    return ranked(train, rank)


if __name__ == "__main__":
    serve(run)
