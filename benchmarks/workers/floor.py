"""The time of the one step that no way of doing a job can avoid."""

from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks.workers.job import Job, median_seconds, serve

SIDE = 2048


def product_seconds(operations: float) -> float:
    """At the speed of the BLAS on large square matrices, which is its best."""
    matrix = np.ones((SIDE, SIDE), np.float32)
    other, out = matrix.copy(), matrix.copy()
    return median_seconds(lambda: np.matmul(matrix, other, out)) * operations / (2 * SIDE**3)


def number_pairs(job: Job) -> None:
    """Parse the rows, number their ids and sort them, with no check and no split."""
    source = job.source if job.source.endswith(".csv") else str(Path(job.folder, "*.tsv"))
    with duckdb.connect(config={"threads": job.threads}) as db:
        db.execute("create table rows as from read_csv(?, all_varchar=true)", [source])
        for role in "user_id", "item_id":
            distinct = f"select distinct {role} from rows"
            db.execute(
                f"create table {role}s as select *, row_number() over () n from ({distinct})"
            )
        joined = "rows join user_ids u using (user_id) join item_ids i using (item_id)"
        np.sort(db.execute(f"select u.n << 32 | i.n as key from {joined}").fetchnumpy()["key"])


def run(job: Job) -> dict[str, Any]:
    if job.work == "read":
        return {"seconds": median_seconds(lambda: number_pairs(job))}
    users, items = job.matrix().shape
    # A Cholesky factor and the inverse from it take n³ operations.
    inverting = job.model == "ease"
    operations = min(users, items) ** 3 if inverting else 2 * users * items * job.settings["dim"]
    return {"seconds": product_seconds(operations)}


if __name__ == "__main__":
    serve(run)
