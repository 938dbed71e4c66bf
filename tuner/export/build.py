"""From a run folder to an export: choose a point, train it again, save it and check it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import machine, plugins
from tuner.errors import InputError, SearchError
from tuner.evaluation import single
from tuner.evaluation.task import Task
from tuner.export import format as export_format
from tuner.export.choice import choose, conditions_of, goal_of
from tuner.export.options import ExportSettings
from tuner.outputs import EXPORT_FILES, is_free, staged
from tuner.results.columns import reranking_cells
from tuner.results.goal import Goal
from tuner.results.point import BASELINE, Point, Row, Trial
from tuner.results.space import Space
from tuner.results.stored import StoredRun, open_run, spaces_of
from tuner.settings import SearchSettings
from tuner_models.base import Context, Model, Shape

if TYPE_CHECKING:
    from tuner.data import Loaded


def export(asked: ExportSettings, say: Callable[[str], None] = lambda line: None) -> dict[str, Any]:
    """Write the export, and return the content of its export.json."""
    _check_empty(asked.out)
    single.check_device(asked.device)
    stored = open_run(asked.run)
    moved = asked.moved
    settings = stored.settings.model_copy(update=moved)
    same_task = cache(partial(_same_task, stored, settings))
    device = cache(partial(single.choose_device, asked.device or settings.device, say))

    def context(threads: int) -> Context:
        return Context(device(), settings.seed, threads, cache=machine.shared_work())

    # The number of threads can change the order of a sum, and so a tie in a list.
    threads = min(settings.cpus_per_trial, machine.cores())

    def resample(trial: Trial, names: tuple[str, ...]) -> Sequence[Point]:
        from tuner.evaluation.trial import points_again, system_point

        say(
            f"Measuring the uncertainty of {', '.join(names)} for {trial.model} (trial "
            f"{trial.number})"
        )
        _, task = same_task(frozenset(point.reranker for point in trial.points))
        task = replace(
            task,
            metrics=tuple(dict.fromkeys([*names, "rmse" if task.predicts_ratings else "ndcg"])),
        )
        if trial.model in task.baselines:
            return [system_point(task, task.baselines[trial.model])]
        return points_again(_model(stored, trial, True), task, context(threads), trial.points)[0]

    result, conditions = stored.result, conditions_of(asked.require, settings.k)
    choice = asked.model_dump(include={"trial", "point", "by", "confidence"})
    row = choose(result, conditions, **choice, resample=resample)
    goal = goal_of(result, [*conditions, *result.goal.constraints], asked.confidence)
    model = _model(stored, row.trial, asked.refit)
    loaded, task = same_task(frozenset([row.point.reranker]))
    for line in stored.corrections:
        say(line)

    from tuner.export import checking, contents
    from tuner.export.recommender import load

    if asked.refit:
        task = contents.on_all_data(loaded, task, settings)
    elif loaded.late:
        say("Users who appear only after train are unknown to this export. --refit includes them.")
    machine.check_memory(row.trial.model, model, Shape.of(task.split.train))
    ctx = context(machine.cores() if asked.refit else threads)
    about = _about(stored, settings, row, model, goal) | {"refit": asked.refit}
    with staged(asked.out, *EXPORT_FILES) as scratch:
        say(f"Training {_describe(row)}, on {'all the data' if asked.refit else 'the train part'}")
        try:
            gathered = contents.gather(model, task, ctx, row.point, goal, about)
        except FloatingPointError as error:
            raise SearchError(f"{row.trial.model} failed: {error}. Export another point.") from None
        export_format.write(scratch, gathered)
        del gathered  # or the check would hold the model twice
        written = load(scratch)
        about = written.about | checking.check(written, task, goal)
        export_format.write_about(scratch, about)
        _check_empty(asked.out)  # another export may have taken the folder meanwhile
    return about


def _describe(row: Row) -> str:
    epoch = f", epoch {row.point.epoch}" if row.point.epoch else ""
    reranking = "".join(
        f", {key} {value}"
        for key, value in (row.point.weighting | reranking_cells(row.point)).items()
    )
    return f"{row.trial.model} (trial {row.trial.number}, point {row.place}{epoch}{reranking})"


def _model(stored: StoredRun, trial: Trial, unchecked: bool) -> Model:
    spaces = [Space.of(trial.model)] if trial.number <= BASELINE else spaces_of(stored.record)
    (space,) = [space for space in spaces if space.name == trial.model]
    if unchecked:  # against recorded values, which would show a change
        plugins.check_unchanged(stored.record, {space.name: space.source})
    return space.build({key: v for key, v in trial.params.items() if key not in space.fixed})


def _same_task(
    stored: StoredRun, settings: SearchSettings, rerankers: Set[str]
) -> tuple[Loaded, Task]:
    bonus, *own = spaces_of(stored.record, "rerankers")
    own = [each for each in own if each.name in rerankers]
    plugins.check_unchanged(stored.record, {each.name: each.source for each in own})
    try:
        loaded, task = single.load_task(settings, stored.result.goal.metrics, [bonus, *own])
    except InputError as error:
        raise InputError(
            f"{error} An export reads the run's inputs again; --data, --groups, --tail and "
            "--baseline say where they are now."
        ) from None
    now, before = task.split.fingerprint, stored.record["data"]["fingerprint"]
    if now != before:
        raise InputError(
            f"{settings.data} is not the data that this run searched: its fingerprint is {now}, "
            f"and the run's is {before}. Give the original with --data, or search again."
        )
    for name, digest in task.digests.items():
        if digest != stored.record["data"][name]:
            given = " ".join(settings.baseline) if name == "baseline" else getattr(settings, name)
            raise InputError(
                f"--{name} {given} is not the file that this run searched with. "
                f"Give the original with --{name}, or search again."
            )
    return loaded, task


def _about(
    stored: StoredRun,
    settings: SearchSettings,
    row: Row,
    model: Model,
    goal: Goal,
) -> dict[str, Any]:
    trial, point = row
    return {
        "model": trial.model,
        "params": model.model_dump(mode="json"),
        "trial": trial.number,
        "point": row.place,
        "epoch": point.epoch,
        "strength": point.strength,
        "reranker": point.reranker,
        "reranking": point.reranking,
        "weighting": point.weighting,
        "objectives": list(stored.result.goal.objectives),
        "conditions": [str(each) for each in goal.constraints],
        "confidence": goal.confidence,
        "groups": stored.record.get("groups", []),
        # What each group gains or loses is measured from these.
        "compared": {
            name: _finite(each.test or each.val) for name, each in goal.references.items()
        },
        "run_key": stored.record["key"],
        "data": {
            "name": stored.record["data"]["name"],
            "fingerprint": stored.record["data"]["fingerprint"],
            "files": [str(path.resolve()) for path in single.input_files(settings)],
        },
        "val": _finite(point.val),
        "test": _finite(point.test),
        "versions": machine.versions(),
    }


def _finite(values: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if math.isfinite(value)}


def _check_empty(out: Path) -> None:
    if not is_free(out):
        raise InputError(f"--out {out} exists, and nothing is overwritten. Name a new folder.")
