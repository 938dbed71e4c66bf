"""Many small runs, created or deleted at once.

MLflow's client takes three calls and about 20 ms for a run, which is seconds for a front or
for a second's quick trials. A server
is sent several at a time. A SQLite store, the default, gets all its rows in one transaction,
through MLflow's private table classes. A test compares those rows with the client's own.
"""

import math
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched
from typing import Any, NamedTuple

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.store.db.utils import create_sqlalchemy_engine
from mlflow.store.tracking.dbmodels import models as tables
from mlflow.utils.uri import append_to_uri_path
from mlflow.utils.validation import _validate_batch_log_data

from tuner.tracking.entities import ms

AT_ONCE = 8  # requests to a server


class FinishedRun(NamedTuple):
    name: str
    start: int  # in milliseconds
    end: int
    metrics: list[Metric]
    params: list[Param]
    tags: dict[str, str]
    status: str = "FINISHED"


def create_runs(
    client: MlflowClient, experiment: str, runs: Sequence[FinishedRun]
) -> Iterator[tuple[str, FinishedRun]]:
    """Yields each with its id, once it is there."""

    def create(run: FinishedRun) -> tuple[str, FinishedRun]:
        key = client.create_run(experiment, run.start, run.tags, run.name).info.run_id
        client.log_batch(key, run.metrics, run.params)
        client.set_terminated(key, run.status, run.end)
        return key, run

    if runs and _is_sqlite(client):
        return iter(_insert(client, experiment, runs))
    return _each(client, create, runs)


def delete_runs(client: MlflowClient, runs: Sequence[str]) -> Iterator[str]:
    """Yields each id, once its run is marked as deleted."""

    def delete(run: str) -> str:
        client.delete_run(run)
        return run

    if not (runs and _is_sqlite(client)):
        return _each(client, delete, runs)
    change = sqlalchemy.update(tables.SqlRun).values(
        lifecycle_stage="deleted", deleted_time=ms(time.time())
    )
    with _transaction(client) as connection:
        for some in batched(runs, 500):
            connection.execute(change.where(tables.SqlRun.run_uuid.in_(some)))
    return iter(runs)


def _is_sqlite(client: MlflowClient) -> bool:
    return client.tracking_uri.startswith("sqlite:")


def _each[T, R](client: MlflowClient, work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """A file store is not safe for threads."""
    if not client.tracking_uri.startswith(("http", "databricks")):
        yield from map(work, items)
        return
    with ThreadPoolExecutor(AT_ONCE) as pool:
        # Python awaits a pool's whole queue on exit, even if the server has stopped answering.
        for some in batched(items, AT_ONCE):
            yield from pool.map(work, some)


@contextmanager
def _transaction(client: MlflowClient) -> Iterator[sqlalchemy.Connection]:
    engine = create_sqlalchemy_engine(client.tracking_uri)
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 20000")  # as MLflow's own
            yield connection
    finally:
        engine.dispose()


def _insert(
    client: MlflowClient, experiment: str, runs: Sequence[FinishedRun]
) -> list[tuple[str, FinishedRun]]:
    files = client.get_experiment(experiment).artifact_location
    made = [(uuid.uuid4().hex, run) for run in runs]
    rows: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    for key, run in made:
        rows[tables.SqlRun].append(
            {
                "run_uuid": key,
                "name": run.name,
                "experiment_id": int(experiment),
                "artifact_uri": append_to_uri_path(files, key, "artifacts"),
                "status": run.status,
                "source_type": "UNKNOWN",
                "user_id": "unknown",
                "start_time": run.start,
                "end_time": run.end,
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            }
        )
        _, params, _ = _validate_batch_log_data([], run.params, [])  # cuts long values
        pairs = {
            tables.SqlParam: {param.key: param.value for param in params},
            tables.SqlTag: run.tags | {"mlflow.runName": run.name},
        }
        for table, own in pairs.items():
            rows[table] += [{"run_uuid": key, "key": k, "value": v} for k, v in own.items()]
        history = {(each.step, each.key): _metric_row(key, each) for each in run.metrics}
        rows[tables.SqlMetric] += history.values()
        rows[tables.SqlLatestMetric] += {at[1]: history[at] for at in sorted(history)}.values()
    with _transaction(client) as connection:
        for table, own_rows in rows.items():
            if own_rows:
                connection.execute(sqlalchemy.insert(table), own_rows)
    return made


def _metric_row(run: str, metric: Metric) -> dict[str, Any]:
    """SQL has neither NaN nor infinity."""
    nan, most = math.isnan(metric.value), sys.float_info.max
    return {
        "run_uuid": run,
        "key": metric.key,
        "value": 0.0 if nan else max(-most, min(most, metric.value)),
        "is_nan": nan,
        "timestamp": metric.timestamp,
        "step": metric.step,
    }
