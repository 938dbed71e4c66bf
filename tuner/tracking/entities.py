"""Values as MLflow's metrics and parameters, and the runs that match a query."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run

PARENT = "mlflow.parentRunId"


def children_of(client: MlflowClient, experiment: str, parent: str) -> list[Run]:
    return list(runs(client, experiment, f"tags.`{PARENT}` = '{parent}'"))


def runs(client: MlflowClient, experiment: str, query: str) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs([experiment], query, page_token=token)
        yield from page
        if not (token := page.token):
            return


def named(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def metrics(values: Mapping[str, float], step: int = 0) -> list[Metric]:
    now = ms(time.time())
    return [Metric(key(name), value, now, step) for name, value in values.items()]


def params(values: Mapping[str, Any]) -> list[Param]:
    return [
        Param(key(name), ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in values.items()
        if value != []
    ]


def key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


def ms(seconds: float) -> int:
    return int(seconds * 1000)
