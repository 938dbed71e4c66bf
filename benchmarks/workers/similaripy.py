"""similaripy's neighbourhoods, and its top-k of a sparse product. It computes no metric."""

from typing import Any

import numpy as np
import similaripy

from benchmarks.workers.job import Job, K, ranked, serve, timed


def run(job: Job) -> dict[str, Any]:
    train, settings = job.matrix(), job.settings
    common = {"verbose": False, "format_output": "csr", "num_threads": job.threads}

    def fit() -> tuple[Any, Any]:
        k = settings["neighbours"] + 1  # it counts a node among its own neighbours
        if job.model == "rp3beta":
            powers = {name: settings[name] for name in ("alpha", "beta")}
            return train, similaripy.rp3beta(train.T, k=k, **powers, **common)
        nodes = train if job.model == "userknn" else train.T
        graph = similaripy.cosine(nodes, k=k, shrink=settings["shrink"], **common)
        return (graph, train) if job.model == "userknn" else (train, graph.T.tocsr())

    (left, right), fitting = timed(fit)

    def rank(users: np.ndarray) -> np.ndarray:
        found = similaripy.dot_product(left[users], right, K, filter_cols=train[users], **common)
        rows = np.repeat(np.arange(len(users)), np.diff(found.indptr))
        lists = np.full((len(users), K), -1)
        places = np.arange(found.nnz) - found.indptr[rows]
        lists[rows, places] = found.indices[np.lexsort((-found.data, rows))]
        return lists

    return ranked(train, rank, fitting)


if __name__ == "__main__":
    serve(run)
