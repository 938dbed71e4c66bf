"""GFCF and the biases on SciPy's solvers, as no peer framework has either."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr, svds

from benchmarks.workers.job import Job, median_seconds, ranked, serve, timed, top_lists


def gfcf(job: Job) -> dict[str, Any]:
    train = job.matrix()
    by_user, by_item = (np.asarray(train.sum(axis)).ravel() ** -0.5 for axis in (1, 0))

    def fit() -> tuple[Any, Any, np.ndarray, np.ndarray]:
        scaled = (sparse.diags(by_user) @ train @ sparse.diags(by_item)).tocsr()
        basis = svds(scaled, job.settings["rank"], return_singular_vectors="vh", rng=0)[2]
        users = job.settings["alpha"] * (train @ (basis * by_item).T)
        return scaled.T.tocsr(), scaled, users, basis / by_item

    (back, forth, users, items), fitting = timed(fit)

    def scores(some: np.ndarray) -> np.ndarray:
        return (train[some] @ back @ forth).toarray() + users[some] @ items

    return ranked(train, lambda _: top_lists(train, scores), fitting)


def biases(job: Job) -> dict[str, Any]:
    train, held = job.matrix(rated=True).tocoo(), job.matrix("validation", True).tocoo()
    users = train.shape[0]

    def fit_and_measure() -> float:
        columns, mean = np.c_[train.row, users + train.col].ravel(), train.data.mean()
        starts = np.arange(0, len(columns) + 1, 2)
        design = sparse.csr_matrix((np.ones(len(columns)), columns, starts))
        found = lsqr(design, train.data - mean, job.settings["user_penalty"] ** 0.5)[0]
        return np.mean((mean + found[held.row] + found[users + held.col] - held.data) ** 2) ** 0.5

    return {"seconds": median_seconds(fit_and_measure)}


if __name__ == "__main__":
    serve(lambda job: {"gfcf": gfcf, "biases": biases}[job.model](job))
