"""A search as MLflow runs: a parent with the front, and a child for each trial."""

import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from tuner import machine
from tuner.search.front import point_to_tell
from tuner.search.plan import Plan
from tuner.search.record import Result, Trial

EXPERIMENT = "tuner"
STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}


class Tracker:
    """Each method sends what MLflow still lacks, so it may be called again after an error."""

    def __init__(self, uri: str, plan: Plan, folder: Path) -> None:
        self._plan, self._folder = plan, folder
        self._children: dict[int, str] = {}
        self._on_front: set[int] = set()
        self._trials_sent = self._marks_sent = 0
        machine.cache_folder().mkdir(parents=True, exist_ok=True)
        # Two searches that create a new store's tables at once would both fail.
        with FileLock(machine.cache_folder() / "mlflow.lock"):
            self._client = MlflowClient(uri)
            self._experiment = self._find_experiment()
        self._parent = self._client.create_run(
            self._experiment,
            _ms(plan.started),
            {"run_folder": str(folder.resolve()), "fingerprint": plan.task.split.fingerprint},
            folder.resolve().name,
        ).info.run_id

    def send_trials(self, result: Result) -> Iterable[None]:
        """Yields after each trial, so that the caller can tell slow progress from none."""
        on_front = {row.trial.number for row in result.front}
        for trial in result.trials[self._trials_sent :]:
            self._send_child(trial, result, trial.number in on_front)
            self._trials_sent += 1
            yield
        for number in on_front ^ self._on_front:
            self._client.set_tag(self._children[number], "on_front", _flag(number in on_front))
            self._on_front ^= {number}
        marks = list(enumerate(result.history, 1))[self._marks_sent :]
        if marks:
            metrics = [Metric("hypervolume", m.hypervolume, _ms(m.time), step) for step, m in marks]
            counts = {"front_points": len(result.front), "trials": len(result.trials)}
            self._client.log_batch(self._parent, metrics + _metrics(counts, len(result.history)))
            self._marks_sent = len(result.history)

    def send_files(self, result: Result, files: Iterable[Path]) -> None:
        settings = self._plan.settings.model_dump(mode="json", exclude_none=True)
        settings |= {"models": [s.name for s in self._plan.spaces], "budget": self._plan.budget}
        baseline = result.baseline.point.val if result.baseline else {}
        shown = {f"baseline_val_{n}": baseline[n] for n in result.goal.named if n in baseline}
        self._client.log_batch(self._parent, _metrics(shown, 0), _params(settings))
        for path in [self._folder / "settings.json", *files]:
            self._client.log_artifact(self._parent, str(path))

    def finish(self, result: Result) -> None:
        self._client.set_tag(self._parent, "stopped_because", result.reason)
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

    def _send_child(self, trial: Trial, result: Result, on_front: bool) -> None:
        if trial.number not in self._children:
            self._children[trial.number] = self._client.create_run(
                self._experiment,
                _ms(trial.started),
                {"mlflow.parentRunId": self._parent},
                f"{trial.number}-{trial.model}",
            ).info.run_id
        run = self._children[trial.number]
        tags = {"status": trial.status, "on_front": _flag(on_front)}
        if trial.error:
            tags["error"] = trial.error[-5000:]
        self._client.log_batch(
            run,
            _curves(trial, result),
            _params({"model": trial.model, "trial": trial.number, **trial.params}),
            [RunTag(*tag) for tag in tags.items()],
        )
        self._client.set_terminated(run, STATUS[trial.status], _ms(trial.started + trial.seconds))
        if on_front:
            self._on_front.add(trial.number)


def _curves(trial: Trial, result: Result) -> list[Metric]:
    """Without re-ranking, by epoch; and under `rerank/`, the best epoch by rising strength."""
    if not trial.points:
        return []
    metrics = []
    for point in trial.points:
        if point.strength == 0:
            values = _named("val", point.val) | _named("test", point.test) | point.facts
            metrics += _metrics(values, point.epoch)
    epoch = point_to_tell(result.goal, (), trial.points).epoch
    sweep = sorted((p for p in trial.points if p.epoch == epoch), key=lambda p: p.strength)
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


def _ms(seconds: float) -> int:
    return int(seconds * 1000)
