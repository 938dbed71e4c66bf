"""From a run folder to an export: choose a point, train it again, save it and check it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import machine, plugins
from tuner.errors import InputError, SearchError
from tuner.evaluation import single
from tuner.evaluation.task import Task
from tuner.export import format as export_format
from tuner.export.choice import choose, conditions_of
from tuner.export.options import ExportSettings
from tuner.outputs import EXPORT_FILES, is_free, staged
from tuner.results.columns import reranking_cells
from tuner.results.goal import Constraint
from tuner.results.point import BASELINE, Row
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
    moved = asked.model_dump(include={"data", "groups", "tail"}, exclude_none=True)
    settings = stored.settings.model_copy(update=moved)
    conditions = conditions_of(asked.require, settings.k)
    row = choose(stored.result, conditions, asked.trial, asked.point)
    conditions = list(dict.fromkeys([*conditions, *stored.result.goal.constraints]))
    model, (loaded, task) = _model(stored, row, asked.refit), _same_task(stored, settings, row)
    for line in stored.corrections:
        say(line)

    from tuner.export import checking, contents
    from tuner.export.recommender import load

    if asked.refit:
        task = contents.on_all_data(loaded, task, settings)
    elif loaded.late:
        say("Users who appear only after train are unknown to this export. --refit includes them.")
    machine.check_memory(row.trial.model, model, Shape.of(task.split.train))
    device = single.choose_device(asked.device or settings.device, say)
    # The number of threads can change the order of a sum, and so a tie in a list.
    threads = machine.cores() if asked.refit else min(settings.cpus_per_trial, machine.cores())
    ctx = Context(device, settings.seed, threads, cache=machine.shared_work())
    about = _about(stored, settings, row, model, conditions) | {"refit": asked.refit}
    with staged(asked.out, *EXPORT_FILES) as scratch:
        say(f"Training {_describe(row)}, on {'all the data' if asked.refit else 'the train part'}")
        try:
            gathered = contents.gather(model, task, ctx, row.point, conditions, about)
        except FloatingPointError as error:
            raise SearchError(f"{row.trial.model} failed: {error}. Export another point.") from None
        export_format.write(scratch, gathered)
        del gathered  # or the check would hold the model twice
        written = load(scratch)
        about = written.about | checking.check(written, task, conditions)
        export_format.write_about(scratch, about)
        _check_empty(asked.out)  # another export may have taken the folder meanwhile
    return about


def _describe(row: Row) -> str:
    epoch = f", epoch {row.point.epoch}" if row.point.epoch else ""
    reranking = "".join(f", {key} {value}" for key, value in reranking_cells(row.point).items())
    return f"{row.trial.model} (trial {row.trial.number}, point {row.place}{epoch}{reranking})"


def _model(stored: StoredRun, row: Row, refit: bool) -> Model:
    trial = row.trial
    spaces = [Space.of(trial.model)] if trial.number == BASELINE else spaces_of(stored.record)
    (space,) = [space for space in spaces if space.name == trial.model]
    if refit:  # which has no recorded values to show a change by
        plugins.check_unchanged(stored.record, {space.name: space.source})
    return space.build({key: v for key, v in trial.params.items() if key not in space.fixed})


def _same_task(stored: StoredRun, settings: SearchSettings, row: Row) -> tuple[Loaded, Task]:
    bonus, *own = spaces_of(stored.record, "rerankers")
    own = [each for each in own if each.name == row.point.reranker]
    plugins.check_unchanged(stored.record, {each.name: each.source for each in own})
    try:
        loaded, task = single.load_task(settings, stored.result.goal.metrics, [bonus, *own])
    except InputError as error:
        raise InputError(
            f"{error} An export reads the run's inputs again; --data, --groups and --tail say "
            "where they are now."
        ) from None
    now, before = task.split.fingerprint, stored.record["data"]["fingerprint"]
    if now != before:
        raise InputError(
            f"{settings.data} is not the data that this run searched: its fingerprint is {now}, "
            f"and the run's is {before}. Give the original with --data, or search again."
        )
    for name, digest in task.digests.items():
        if digest != stored.record["data"][name]:
            raise InputError(
                f"--{name} {getattr(settings, name)} is not the file that this run searched with. "
                f"Give the original with --{name}, or search again."
            )
    return loaded, task


def _about(
    stored: StoredRun,
    settings: SearchSettings,
    row: Row,
    model: Model,
    conditions: Sequence[Constraint],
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
        "objectives": list(stored.result.goal.objectives),
        "conditions": [str(each) for each in conditions],
        "run_key": stored.record["key"],
        "data": {
            "name": stored.record["data"]["name"],
            "fingerprint": stored.record["data"]["fingerprint"],
            "files": [str(path.resolve()) for path in single.input_files(settings)],
        },
        "val": {name: value for name, value in point.val.items() if math.isfinite(value)},
        "test": {name: value for name, value in point.test.items() if math.isfinite(value)},
        "versions": machine.versions(),
    }


def _check_empty(out: Path) -> None:
    if not is_free(out):
        raise InputError(f"--out {out} exists, and nothing is overwritten. Name a new folder.")
