"""A search as MLflow runs: a parent, a child for each trial, and one for the front."""

from collections.abc import Iterable, Mapping
from itertools import batched
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Run, RunTag

from tuner.results.budget import Budget
from tuner.results.columns import reported, reranking_cells
from tuner.results.front import point_to_observe
from tuner.results.point import Trial
from tuner.results.result import Result
from tuner.tracking import entities
from tuner.tracking.bulk import FinishedRun, create_runs
from tuner.tracking.description import DESCRIPTION, describe
from tuner.tracking.front import FRONT, FrontRuns

STATUS = {"complete": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
AT_A_TIME = 200  # trials, which bounds how long a SQLite store is locked


class Tracker:
    """Each method sends what MLflow still lacks, so it may be called again after an error."""

    def __init__(
        self,
        client: MlflowClient,
        experiment: str,
        folder: Path,
        record: dict[str, Any],
        started: float,
    ) -> None:
        self._client, self._experiment = client, experiment
        self._folder, self._record, self._started = folder.resolve(), record, started
        self._parent = ""  # found or made when the first result is sent
        self._fixed: set[str] = set()  # its parameters
        self._children: dict[int, str] = {}
        self._earlier: dict[
            int, Run
        ] = {}  # children of an earlier run of the command, not yet checked
        self._on_front: set[int] = set()
        self._steps_sent: set[int] = set()
        self._trials_sent = 0
        self._front = FrontRuns(client, experiment)
        self._described = False

    def send_trials(self, result: Result) -> Iterable[None]:
        """Yields after each trial, so that the caller can tell slow progress from none."""
        if not self._parent:
            self._open_parent(result)
        on_front = {row.trial.number for row in result.front}
        on_front -= {trial.number for trial in result.running}  # they have no child yet
        for trials in batched(result.trials[self._trials_sent :], AT_A_TIME):
            new = {_name(trial): trial for trial in trials if not self._adopt(trial)}
            runs = [self._as_run(x, result, x.number in on_front) for x in new.values()]
            for key, run in create_runs(self._client, self._experiment, runs):
                self._children[number := new[run.name].number] = key
                self._on_front |= on_front & {number}
                yield
            self._trials_sent += len(trials)
        for number in on_front ^ self._on_front:
            self._client.set_tag(self._children[number], "on_front", _flag(number in on_front))
            self._on_front ^= {number}
        snapshots = [
            (n, snapshot)
            for n, snapshot in enumerate(result.history, 1)
            if n not in self._steps_sent
        ]
        if snapshots:
            metrics = [
                Metric("hypervolume", m.hypervolume, entities.ms(m.time), step)
                for step, m in snapshots
            ]
            counts = {"front_points": len(result.front), "trials": len(result.trials)}
            self._client.log_batch(
                self._parent, metrics + entities.metrics(counts, len(result.history))
            )
            self._steps_sent |= {step for step, _ in snapshots}

    def send_front(self, result: Result) -> Iterable[None]:
        """After `send_trials`, and yielding as it does."""
        if not any(result.rows()):
            return
        yield from self._front.send(result, self._parent, self._started)
        if not self._described:  # the user may have edited it since
            runs = self._experiment, self._parent, self._front.run
            describe(self._client, *runs, self._folder.name, result.goal)
            self._described = True

    def send_files(self, result: Result, files: Iterable[Path]) -> None:
        # A parameter cannot change, so the budget, which can be raised, is a tag.
        settings = {key: each for key, each in self._record["settings"].items() if each is not None}
        settings["models"] = list(self._record["models"])
        later = {"rules", "trials", "time", "retrain", *self._fixed}
        params = [param for param in entities.params(settings) if param.key not in later]
        baseline = result.baseline.point.val if result.baseline else {}
        shown = {f"baseline_val_{n}": baseline[n] for n in result.goal.named if n in baseline}
        self._client.log_batch(self._parent, entities.metrics(shown, 0), params)
        for path in files:
            self._client.log_artifact(self._parent, str(path))

    def finish(self, result: Result) -> None:
        tags = [RunTag("stopped_because", result.reason)] if result.reason else []
        tested = {"test_hypervolume": result.hypervolume("test")}
        self._client.log_batch(
            self._parent, entities.metrics(tested, len(result.history)), tags=tags
        )
        status = "complete" if result.having("complete") else "failed"
        self._client.set_terminated(
            self._parent, STATUS["stopped" if result.interrupted else status]
        )

    def _open_parent(self, result: Result) -> None:
        record, key = self._record, self._record["key"]
        tags = {
            "run_key": key,
            "run_folder": str(self._folder),
            "fingerprint": record["data"]["fingerprint"],
            "budget": str(Budget(record["budget"]["trials"], record["budget"]["seconds"])),
        }
        if not key.isalnum():  # it is about to become part of a query
            raise ValueError(f"the run's key {key!r} is not as a search wrote it")
        ended = {(str(trial.number), _end(trial)) for trial in result.trials}
        own = []
        for parent in entities.runs(self._client, self._experiment, f"tags.run_key = '{key}'"):
            children = entities.children_of(self._client, self._experiment, parent.info.run_id)
            finished = {
                (each.data.params["trial"], each.info.end_time)
                for each in children
                if each.info.status in ("FINISHED", "FAILED") and "trial" in each.data.params
            }
            # A parent with trials that this folder lacks is another copy's, and is left to it.
            if finished <= ended:
                here = parent.data.tags.get("run_folder") == tags["run_folder"]
                own.append(((len(finished), here), parent, children))
        if own:  # an older copy's parent is among them, with fewer of the trials
            _, parent, children = max(own, key=lambda each: each[0])
            self._reopen(parent.info.run_id, children, tags)
            self._described = DESCRIPTION in parent.data.tags
        else:
            name = self._folder.name
            parent = self._client.create_run(
                self._experiment, entities.ms(self._started), tags, name
            )
        self._parent, self._fixed = parent.info.run_id, set(parent.data.params)

    def _reopen(self, parent: str, children: list[Run], tags: Mapping[str, str]) -> None:
        self._client.update_run(parent, "RUNNING")
        self._client.log_batch(parent, tags=[RunTag(*tag) for tag in tags.items()])
        history = self._client.get_metric_history(parent, "hypervolume")
        self._steps_sent = {each.step for each in history}
        for child in children:
            if FRONT in child.data.tags:
                self._front.reopen(child)
            elif child.info.status == "RUNNING":  # a crash left it half sent
                self._client.set_terminated(child.info.run_id, "KILLED")
                self._client.delete_run(child.info.run_id)
            elif "trial" in child.data.params:
                self._earlier[int(child.data.params["trial"])] = child

    def _adopt(self, trial: Trial) -> bool:
        """Keep the trial's earlier child, unless that is of an attempt which was run again."""
        if (child := self._earlier.get(trial.number)) is None:
            return False
        if child.info.end_time < _end(trial) or child.info.status != STATUS[trial.status]:
            self._client.delete_run(child.info.run_id)
            del self._earlier[trial.number]
            return False
        self._children[trial.number] = self._earlier.pop(trial.number).info.run_id
        if child.data.tags.get("on_front") == _flag(True):
            self._on_front.add(trial.number)
        return True

    def _as_run(self, trial: Trial, result: Result, on_front: bool) -> FinishedRun:
        tags = {"status": trial.status, "on_front": _flag(on_front), "halted": _flag(trial.halted)}
        if trial.error:
            tags["error"] = trial.error[-5000:]
        return FinishedRun(
            _name(trial),
            entities.ms(trial.started),
            _end(trial),
            _curves(trial, result),
            entities.params({"model": trial.model, "trial": trial.number, **trial.params}),
            {entities.PARENT: self._parent} | tags,
            STATUS[trial.status],
        )


def _curves(trial: Trial, result: Result) -> list[Metric]:
    """Without re-ranking, by epoch; and under `rerank/`, the best epoch by rising strength."""
    if not trial.points:
        return []
    metrics = []
    for point in trial.points:
        if not point.reranked:
            val, test = (reported(result.goal, part) for part in (point.val, point.test))
            values = entities.named("val", val) | entities.named("test", test) | point.facts
            metrics += entities.metrics(values, point.epoch)
    epoch = point_to_observe(result.goal, (), trial.points).epoch
    sweep = [
        p
        for p in trial.points
        if p.epoch == epoch and set(reranking_cells(p)) <= {"strength", "flat"}
    ]
    for step, point in enumerate(sweep if len(sweep) > 1 else []):
        values = entities.named("rerank/val", {name: point.val[name] for name in result.goal.named})
        metrics += entities.metrics(values | {"rerank/strength": point.strength}, step)
    return metrics


def _name(trial: Trial) -> str:
    return f"{trial.number}-{trial.model}"


def _flag(value: bool) -> str:
    return str(value).lower()


def _end(trial: Trial) -> int:
    return entities.ms(trial.started + trial.seconds)
