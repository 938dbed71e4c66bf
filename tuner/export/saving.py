"""From a point to an export, however it was chosen: train it, save it and check it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import machine, plugins
from tuner.errors import InputError, SearchError
from tuner.evaluation import single
from tuner.evaluation.task import Task
from tuner.export import format as export_format
from tuner.outputs import EXPORT_FILES, is_free, staged
from tuner.results.goal import Goal
from tuner.results.point import Params, Point
from tuner.results.space import Space
from tuner.settings import EvaluationSettings
from tuner_metrics import parse_metric
from tuner_models.base import Context, Model, Shape

if TYPE_CHECKING:
    from tuner.data import Loaded
    from tuner.export.recommender import Recommender

SIDE_FILES = ("groups", "item_groups", "tail")


@dataclass
class Chosen:
    """A point, and the data and the rules that it was measured under."""

    space: Space
    model: Model
    point: Point
    goal: Goal
    settings: EvaluationSettings
    loaded: Loaded
    task: Task
    baseline: Params  # `trending`'s settings; none for `popularity`


def save(
    chosen: Chosen,
    out: Path,
    ctx: Context,
    refit: bool,
    about: dict[str, Any],
    say: Callable[[str], None],
    review: Callable[[Recommender], dict[str, Any]] = lambda written: {},
) -> dict[str, Any]:
    """Write the export, and return its export.json.

    `about` overrides the usual entries. `review` gives more, from the export as it was written.
    """
    from tuner.export import checking, contents
    from tuner.export.recommender import load

    name, model, goal, task = chosen.space.name, chosen.model, chosen.goal, chosen.task
    about = _about(chosen) | about | {"refit": refit}
    if refit:
        task = contents.on_all_data(chosen.loaded, task, chosen.settings)
    elif chosen.loaded.late:
        way = "tuner refresh" if about["trial"] is None else "--refit"
        say(f"Users who appear only after train are unknown to this export. {way} includes them.")
    machine.check_memory(name, model, Shape.of(task.split.train))
    baseline = Space.of("trending" if chosen.baseline else "popularity").build(chosen.baseline)
    with staged(out, *EXPORT_FILES) as scratch:
        try:
            gathered = contents.gather(model, task, ctx, chosen.point, goal, about, baseline)
        except FloatingPointError as error:
            raise SearchError(f"{name} failed: {error}. Export another point.") from None
        export_format.write(scratch, gathered)
        del gathered  # or the check would hold the model twice
        written = load(scratch)
        written.about |= checking.check(written, task, goal)
        about = written.about | review(written)
        export_format.write_about(scratch, about)
        check_empty(out)  # another export may have taken the folder meanwhile
    return about


def measure_baseline(task: Task, ctx: Context) -> tuple[Params, Point | None]:
    """The settings and the values that a search would find for it."""
    from tuner.evaluation.trial import measure_baselines

    if task.predicts_ratings:
        return {}, None
    name = "popularity" if task.split.times is None else "trending"
    return measure_baselines(Space.of(name), task, ctx)[:2]


def check_empty(out: Path) -> None:
    if not is_free(out):
        raise InputError(f"--out {out} exists, and nothing is overwritten. Name a new folder.")


def finite(values: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if math.isfinite(value)}


def _about(chosen: Chosen) -> dict[str, Any]:
    point, goal, settings = chosen.point, chosen.goal, chosen.settings
    kept = settings.model_dump(mode="json", include=set(EvaluationSettings.model_fields))
    kept |= {name: str(path.resolve()) for name in SIDE_FILES if (path := getattr(settings, name))}
    return {
        "model": chosen.space.name,
        "params": chosen.model.model_dump(mode="json"),
        "trial": None,
        "point": None,
        "epoch": point.epoch,
        "strength": point.strength,
        "reranker": point.reranker,
        "reranking": point.reranking,
        "weighting": point.weighting,
        "objectives": list(goal.objectives),
        "conditions": [str(each) for each in goal.constraints],
        "confidence": goal.confidence,
        "groups": list(chosen.task.group_names),
        # What each group gains or loses is measured from these.
        "compared": {name: finite(each.test or each.val) for name, each in goal.references.items()},
        "run_key": None,
        "data": {
            "name": chosen.loaded.name,
            "fingerprint": chosen.task.split.fingerprint,
            "files": [str(path.resolve()) for path in single.input_files(settings)],
        },
        "settings": kept | {"metrics": []},
        "recipe": _recipe(chosen),
        "val": finite(point.val),
        "test": finite(point.test),
        "versions": machine.versions(),
    }


def _recipe(chosen: Chosen) -> dict[str, Any]:
    """What `refresh` needs beside the point. It stays as it is from one refresh to the next."""
    task, goal, point = chosen.task, chosen.goal, chosen.point
    sources = {each.name: each.source for each in (chosen.space, *task.rerankers)}
    bounds = []
    for each in goal.constraints:
        spec = parse_metric(each.measured)
        # A multiple of another system's accuracy on the old data says nothing about the new.
        if not (spec.metric.source or each in goal.missed(point)) and (
            spec.exposure or not each.reference
        ):
            limit = each.limit(each.metric, goal.references.get(each.reference))
            bounds.append((each.metric, each.at_least, limit))
    metrics = [str(x) for x in map(parse_metric, task.metrics) if not x.metric.source]
    sizes = [len(part) for part in chosen.loaded.parts]
    return {
        "source": chosen.space.source,
        "rerankers": [each.describe() for each in task.rerankers],
        "plugins": plugins.digests(sources),
        "metrics": metrics + ["rmse"] * task.predicts_ratings,
        "bounds": bounds,
        "shares": [size / sum(sizes) for size in sizes],
        "groups": list(task.group_names),
        "reranking": point.reranking,
        "val": finite(point.val),
        "test": finite(point.test),
    }
