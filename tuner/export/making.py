"""From a run folder to an export: choose a point, train it again, save it and check it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import machine, plugins, single
from tuner.errors import InputError, SearchError
from tuner.export import saved
from tuner.export.choice import choose, conditions_of
from tuner.export.options import ExportSettings
from tuner.outputs import EXPORT_FILES, is_free, staged
from tuner.search.record import BASELINE, Row
from tuner.search.space import Space
from tuner_models.base import Context, Model, Shape

if TYPE_CHECKING:
    from tuner.data import Loaded
    from tuner.search.goal import Constraint
    from tuner.search.stored import Stored
    from tuner.search.task import Task
    from tuner.settings import SearchSettings


def export(asked: ExportSettings, say: Callable[[str], None] = lambda line: None) -> dict[str, Any]:
    """Write the export, and return the content of its export.json."""
    from tuner.search.stored import open_run

    _check_empty(asked.out)
    single.check_device(asked.device)
    stored = open_run(asked.run)
    moved = asked.model_dump(include={"data", "groups", "tail"}, exclude_none=True)
    settings = stored.settings.model_copy(update=moved)
    conditions = conditions_of(asked.require, settings.k)
    row = choose(stored.result, conditions, asked.trial, asked.point)
    conditions = list(dict.fromkeys([*conditions, *stored.result.goal.constraints]))
    model, (loaded, task) = _model(stored, row, asked.refit), _same_task(stored, settings)
    for line in stored.corrections:
        say(line)

    from tuner.export import checking, retraining
    from tuner.export.recommender import load

    if asked.refit:
        task = retraining.on_all_data(loaded, task, settings)
    elif loaded.late:
        say("Users who appear only after train are unknown to this export. --refit includes them.")
    machine.check_memory(row.trial.model, model, Shape.of(task.split.train))
    device = single.choose_device(asked.device or settings.device, say)
    # The number of threads can change the order of a sum, and so a tie in a list.
    threads = machine.cores() if asked.refit else min(settings.cpus_per_trial, machine.cores())
    ctx = Context(device, settings.seed, threads, cache=machine.shared_work())
    about = _about(stored, settings, row, model, conditions) | {"refit": asked.refit}
    with staged(asked.out, *EXPORT_FILES) as scratch:
        say(f"Training {describe(about)}, on {'all the data' if asked.refit else 'train'}")
        try:
            contents = retraining.retrain(model, task, ctx, row.point, conditions, about)
        except FloatingPointError as error:
            raise SearchError(f"{row.trial.model} failed: {error}. Export another point.") from None
        saved.write(scratch, contents)
        del contents  # or the check would hold the model twice
        written = load(scratch)
        about = written.about | checking.check(written, task, conditions)
        saved.write_about(scratch, about)
        _check_empty(asked.out)  # another export may have taken the folder meanwhile
    return about


def describe(about: Mapping[str, Any]) -> str:
    epoch = f", epoch {about['epoch']}" if about["epoch"] else ""
    return (
        f"{about['model']} (trial {about['trial']}, point {about['point']}{epoch}, "
        f"strength {about['strength']:g})"
    )


def _model(stored: Stored, row: Row, refit: bool) -> Model:
    trial = row.trial
    spaces = [Space.of(trial.model)] if trial.number == BASELINE else stored.spaces
    (space,) = [space for space in spaces if space.name == trial.model]
    if refit:  # which has no recorded values to show a change by
        plugins.check_unchanged(stored.record, {space.name: space.source})
    return space.build({key: v for key, v in trial.params.items() if key not in space.fixed})


def _same_task(stored: Stored, settings: SearchSettings) -> tuple[Loaded, Task]:
    try:
        loaded, task = single.load_task(settings, stored.result.goal.metrics)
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
    stored: Stored,
    settings: SearchSettings,
    row: Row,
    model: Model,
    conditions: Sequence[Constraint],
) -> dict[str, Any]:
    from tuner.search.folder import versions

    trial, point = row
    return {
        "model": trial.model,
        "params": model.model_dump(mode="json"),
        "trial": trial.number,
        "point": row.place,
        "epoch": point.epoch,
        "strength": point.strength,
        "group_strengths": list(point.group_strengths),
        "flat": point.flat,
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
        "versions": versions(),
    }


def _check_empty(out: Path) -> None:
    if not is_free(out):
        raise InputError(f"--out {out} exists, and nothing is overwritten. Name a new folder.")
