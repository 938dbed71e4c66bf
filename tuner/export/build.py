"""From a run folder, or from the point of one `fit`, to an export."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tuner import machine, plugins
from tuner.errors import InputError
from tuner.evaluation import single
from tuner.evaluation.task import Task
from tuner.export.choice import choose, conditions_of, goal_of
from tuner.export.options import ExportSettings
from tuner.export.saving import Chosen, check_empty, measure_baseline, save
from tuner.results.columns import reranking_cells
from tuner.results.goal import Goal
from tuner.results.point import BASELINE, Point, Row, Trial
from tuner.results.space import Space
from tuner.results.stored import StoredRun, open_run, spaces_of
from tuner.settings import FitSettings, SearchSettings
from tuner_models.base import Context, Model

if TYPE_CHECKING:
    from tuner.data import Loaded


def export(asked: ExportSettings, say: Callable[[str], None] = lambda line: None) -> dict[str, Any]:
    """Write the export, and return the content of its export.json."""
    check_empty(asked.out)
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
        return points_again(_model(stored, trial, True)[1], task, context(threads), trial.points)[0]

    result, conditions = stored.result, conditions_of(asked.require, settings.k)
    choice = asked.model_dump(include={"trial", "point", "by", "confidence"})
    row = choose(result, conditions, **choice, resample=resample)
    goal = goal_of(result, [*conditions, *result.goal.constraints], asked.confidence)
    space, model = _model(stored, row.trial, asked.refit)
    loaded, task = same_task(frozenset([row.point.reranker]))
    for line in stored.corrections:
        say(line)
    own = result.baseline.trial if result.baseline else None
    baseline = own.params if own and own.model == "trending" else {}
    chosen = Chosen(space, model, row.point, goal, settings, loaded, task, baseline)
    ctx = context(machine.cores() if asked.refit else threads)
    about = {"trial": row.trial.number, "point": row.place, "run_key": stored.record["key"]}
    say(f"Training {_describe(row)}, on {'all the data' if asked.refit else 'the train part'}")
    return save(chosen, asked.out, ctx, asked.refit, about, say)


def export_fit(
    settings: FitSettings, fitted: single.Fitted, say: Callable[[str], None]
) -> dict[str, Any]:
    """Write the point that `fit` has measured to `settings.out`."""
    assert settings.out
    usual = "rmse" if "rmse" in fitted.point.test else "ndcg"
    rerankers = Space.of_rerankers([settings.reranker], settings.flat)
    loaded, task = single.load_task(settings, [usual], rerankers)
    ctx = Context(fitted.device, settings.seed, machine.cores(), cache=machine.shared_work())
    baseline, goal = measure_baseline(task, ctx)[0], Goal((usual,))
    space = Space.of(settings.model)
    chosen = Chosen(space, fitted.model, fitted.point, goal, settings, loaded, task, baseline)
    say(f"Training {fitted.name} again, for the export")
    return save(chosen, settings.out, ctx, False, {}, say)


def _describe(row: Row) -> str:
    epoch = f", epoch {row.point.epoch}" if row.point.epoch else ""
    reranking = "".join(
        f", {key} {value}"
        for key, value in (row.point.weighting | reranking_cells(row.point)).items()
    )
    return f"{row.trial.model} (trial {row.trial.number}, point {row.place}{epoch}{reranking})"


def _model(stored: StoredRun, trial: Trial, unchecked: bool) -> tuple[Space, Model]:
    space = Space.named(trial.model, spaces_of(stored.record) * (trial.number > BASELINE))
    if unchecked:  # against recorded values, which would show a change
        plugins.check_unchanged(stored.record, {space.name: space.source})
    return space, space.build({key: v for key, v in trial.params.items() if key not in space.fixed})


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
