"""The front in MLflow. Its scatter draws one mark for each run, so each point is a run."""

import hashlib
import json
from collections.abc import Iterator

from mlflow import MlflowClient
from mlflow.entities import Run

from tuner.results.columns import reported, reranking_cells
from tuner.results.point import BASELINE, Row
from tuner.results.result import Result
from tuner.tracking import entities
from tuner.tracking.bulk import FinishedRun, create_runs, delete_runs

FRONT = "front_of"  # the tag of the run that holds the points, with the id of its parent
DIGEST = "digest"


class FrontRuns:
    """A child named `front`, and below it a run for each row of front.csv and baseline.csv.

    MLflow cannot take a value back, so a point that has changed or left the front is deleted.
    """

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client, self._experiment = client, experiment
        self.run, self._open = "", True
        self._sent: dict[str, str] = {}  # the digest of each point's run

    def reopen(self, run: Run) -> None:
        self.run, self._open = run.info.run_id, run.info.status == "RUNNING"
        for point in entities.children_of(self._client, self._experiment, self.run):
            whole = point.info.status == "FINISHED"
            self._sent[point.info.run_id] = point.data.tags.get(DIGEST, "") if whole else ""

    def send(self, result: Result, parent: str, started: float) -> Iterator[None]:
        client, start = self._client, entities.ms(started)
        if not self.run:
            tags = {entities.PARENT: parent, FRONT: parent}
            self.run = client.create_run(self._experiment, start, tags, "front").info.run_id
        if self._open:
            client.set_terminated(self.run, end_time=start)
            self._open = False
        runs = (self._as_run(row, result) for row in (*result.front, *result.baselines))
        wanted = {run.tags[DIGEST]: run for run in runs}
        stale = [run for run, digest in self._sent.items() if wanted.pop(digest, None) is None]
        for run in delete_runs(client, stale):
            del self._sent[run]
            yield
        for run, made in create_runs(client, self._experiment, list(wanted.values())):
            self._sent[run] = made.tags[DIGEST]
            yield

    def _as_run(self, row: Row, result: Result) -> FinishedRun:
        trial, point = row
        values = {"on_front": float(trial.number > BASELINE)} | point.bounds
        for prefix, part in ("val", point.val), ("test", point.test), ("refit_test", point.refit):
            values |= entities.named(prefix, reported(result.goal, part))
        own = {"model": trial.model, "trial": trial.number, "point": row.place}
        own |= {"epoch": point.epoch, "reranker": point.reranker} | reranking_cells(point)
        settings = trial.params | point.facts | point.weighting | own
        name = f"{trial.number}-{trial.model} point {row.place}"
        content = json.dumps([values, settings], sort_keys=True, default=str)
        return FinishedRun(
            name if trial.number > BASELINE else f"baseline {trial.model}",
            entities.ms(trial.started),
            entities.ms(trial.started),
            entities.metrics(values),
            entities.params(settings),
            {entities.PARENT: self.run, DIGEST: hashlib.sha256(content.encode()).hexdigest()[:16]},
        )
