"""A search as MLflow runs: a parent with the front, and a child for each trial."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from tuner import machine
from tuner.report import tables
from tuner.search.budget import Budget
from tuner.search.front import point_to_tell
from tuner.search.record import Result, Trial

EXPERIMENT = "tuner"
STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}


class Tracker:
    """Each method sends what MLflow still lacks, so it may be called again after an error."""

    def __init__(self, uri: str, folder: Path, record: dict[str, Any], started: float) -> None:
        self._record, key = record, record["key"]
        self._children: dict[int, str] = {}
        self._earlier: dict[int, Run] = {}  # children of an earlier sitting, not yet checked
        self._on_front: set[int] = set()
        self._marks: set[tuple[int, float]] = set()
        self._trials_sent = 0
        machine.cache_folder().mkdir(parents=True, exist_ok=True)
        # Two searches that create a new store's tables at once would both fail.
        with FileLock(machine.cache_folder() / "mlflow.lock"):
            self._client = MlflowClient(uri)
            self._experiment = self._find_experiment()
        tags = {
            "run_key": key,
            "run_folder": str(folder.resolve()),
            "fingerprint": record["data"]["fingerprint"],
            "budget": str(Budget(record["budget"]["trials"], record["budget"]["seconds"])),
        }
        if not key.isalnum():  # it is about to become part of a query
            raise ValueError(f"the run's key {key!r} is not as a search wrote it")
        parent = next(self._runs(f"tags.run_key = '{key}'"), None)
        if parent:
            self._reopen(parent.info.run_id, tags)
        else:
            name = folder.resolve().name
            parent = self._client.create_run(self._experiment, _ms(started), tags, name)
        self._parent, self._fixed = parent.info.run_id, set(parent.data.params)

    def send_trials(self, result: Result) -> Iterable[None]:
        """Yields after each trial, so that the caller can tell slow progress from none."""
        on_front = {row.trial.number for row in result.front}
        on_front -= {trial.number for trial in result.running}  # they have no child yet
        for trial in result.trials[self._trials_sent :]:
            if not self._adopt(trial):
                self._send_child(trial, result, trial.number in on_front)
            self._trials_sent += 1
            yield
        for number in on_front ^ self._on_front:
            self._client.set_tag(self._children[number], "on_front", _flag(number in on_front))
            self._on_front ^= {number}
        marks = [
            (step, mark)
            for step, mark in enumerate(result.history, 1)
            if (step, mark.hypervolume) not in self._marks
        ]
        if marks:
            metrics = [Metric("hypervolume", m.hypervolume, _ms(m.time), step) for step, m in marks]
            counts = {"front_points": len(result.front), "trials": len(result.trials)}
            self._client.log_batch(self._parent, metrics + _metrics(counts, len(result.history)))
            self._marks |= {(step, mark.hypervolume) for step, mark in marks}

    def send_files(self, result: Result, files: Iterable[Path]) -> None:
        # A parameter cannot change, so the budget, which can be raised, is a tag.
        settings = {key: each for key, each in self._record["settings"].items() if each is not None}
        settings["models"] = list(self._record["models"])
        later = {"trials", "time", "retrain", *self._fixed}
        params = [param for param in _params(settings) if param.key not in later]
        baseline = result.baseline.point.val if result.baseline else {}
        shown = {f"baseline_val_{n}": baseline[n] for n in result.goal.named if n in baseline}
        self._client.log_batch(self._parent, _metrics(shown, 0), params)
        for path in files:
            self._client.log_artifact(self._parent, str(path))

    def finish(self, result: Result) -> None:
        for number in list(self._earlier):
            self._drop(number)
        tags = [RunTag("stopped_because", result.reason)] if result.reason else []
        tested = {"test_hypervolume": result.hypervolume("test")}
        self._client.log_batch(self._parent, _metrics(tested, len(result.history)), tags=tags)
        status = "complete" if result.having("complete") else "failed"
        self._client.set_terminated(
            self._parent, STATUS["stopped" if result.interrupted else status]
        )

    def _find_experiment(self) -> str:
        found = self._client.get_experiment_by_name(EXPERIMENT)
        if found is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return self._client.create_experiment(EXPERIMENT, tags=kind)
        if found.lifecycle_stage != "active":  # a deleted experiment keeps its name taken
            self._client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _runs(self, query: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _reopen(self, parent: str, tags: Mapping[str, str]) -> None:
        self._client.update_run(parent, "RUNNING")
        self._client.log_batch(parent, tags=[RunTag(*tag) for tag in tags.items()])
        history = self._client.get_metric_history(parent, "hypervolume")
        self._marks = {(each.step, each.value) for each in history}
        for child in list(self._runs(f"tags.`mlflow.parentRunId` = '{parent}'")):
            if child.info.status == "RUNNING":  # a crash left it half sent
                self._client.set_terminated(child.info.run_id, "KILLED")
                self._client.delete_run(child.info.run_id)
            elif "trial" in child.data.params:
                self._earlier[int(child.data.params["trial"])] = child

    def _adopt(self, trial: Trial) -> bool:
        """Keep the trial's earlier child, unless that is of an attempt which was run again."""
        if (child := self._earlier.get(trial.number)) is None:
            return False
        if (child.info.status, child.info.end_time) != (STATUS[trial.status], _end(trial)):
            self._drop(trial.number)
            return False
        self._children[trial.number] = self._earlier.pop(trial.number).info.run_id
        if child.data.tags.get("on_front") == _flag(True):
            self._on_front.add(trial.number)
        return True

    def _drop(self, number: int) -> None:
        self._client.delete_run(self._earlier[number].info.run_id)
        del self._earlier[number]

    def _send_child(self, trial: Trial, result: Result, on_front: bool) -> None:
        if trial.number not in self._children:
            self._children[trial.number] = self._client.create_run(
                self._experiment,
                _ms(trial.started),
                {"mlflow.parentRunId": self._parent},
                f"{trial.number}-{trial.model}",
            ).info.run_id
        run = self._children[trial.number]
        tags = {"status": trial.status, "on_front": _flag(on_front), "halted": _flag(trial.halted)}
        if trial.error:
            tags["error"] = trial.error[-5000:]
        self._client.log_batch(
            run,
            _curves(trial, result),
            _params({"model": trial.model, "trial": trial.number, **trial.params}),
            [RunTag(*tag) for tag in tags.items()],
        )
        self._client.set_terminated(run, STATUS[trial.status], _end(trial))
        if on_front:
            self._on_front.add(trial.number)


def _curves(trial: Trial, result: Result) -> list[Metric]:
    """Without re-ranking, by epoch; and under `rerank/`, the best epoch by rising strength."""
    if not trial.points:
        return []
    metrics = []
    for point in trial.points:
        if not point.reranked:
            val, test = (tables.reported(result.goal, part) for part in (point.val, point.test))
            values = _named("val", val) | _named("test", test) | point.facts
            metrics += _metrics(values, point.epoch)
    epoch = point_to_tell(result.goal, (), trial.points).epoch
    sweep = [point for point in trial.points if point.epoch == epoch and not point.group_strengths]
    for step, point in enumerate(sweep if len(sweep) > 1 else []):
        values = _named("rerank/val", {name: point.val[name] for name in result.goal.named})
        metrics += _metrics(values | {"rerank/strength": point.strength}, step)
    return metrics


def _named(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def _metrics(values: Mapping[str, float], step: int) -> list[Metric]:
    return [Metric(_key(name), value, _ms(time.time()), step) for name, value in values.items()]


def _params(values: Mapping[str, Any]) -> list[Param]:
    return [
        Param(_key(name), ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in values.items()
        if value != []
    ]


def _key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name.replace("@", "_at_"))


def _flag(value: bool) -> str:
    return str(value).lower()


def _end(trial: Trial) -> int:
    return _ms(trial.started + trial.seconds)


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
