"""An export's point, fitted on new data with no search, and what that changes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, ValidationError

from tuner import machine, plugins
from tuner.data.options import SHARES
from tuner.errors import InputError, SearchError
from tuner.evaluation import single
from tuner.export import format as export_format
from tuner.export.options import RefreshSettings
from tuner.export.saving import SIDE_FILES, Chosen, check_empty, finite, measure_baseline, save
from tuner.results.goal import Constraint, Goal
from tuner.results.point import Params, Point
from tuner.results.space import Space
from tuner.settings import EvaluationSettings, resolve
from tuner_metrics import parse_metric
from tuner_models import BUILT_IN
from tuner_models.base import Context, Shape

if TYPE_CHECKING:
    from tuner.export.recommender import Recommender

TOLERATED = 0.1  # the share of the searched accuracy that may be lost without a warning
COMPARED_USERS = 2000


class _Recipe(BaseModel):
    source: str
    rerankers: list[dict[str, Any]] = Field(min_length=1)
    plugins: dict[str, str]
    metrics: list[str]
    bounds: list[tuple[str, bool, float]]
    shares: tuple[float, float, float]
    groups: list[str]
    reranking: Params
    val: dict[str, float]
    test: dict[str, float]


class _Earlier(BaseModel):
    """What a refresh reads of export.json, beyond what serving does."""

    recipe: _Recipe
    params: Params
    epoch: int = Field(ge=0)
    objectives: list[str]
    device: str
    trial: int | None
    point: int | None
    run_key: str | None


def refresh(asked: RefreshSettings, say: Callable[[str], None]) -> dict[str, Any]:
    """Write the new export, and return the content of its export.json."""
    check_empty(asked.out)
    single.check_device(asked.device)
    about = export_format.verified(asked.export)
    export_format.check_recent(about, "A refresh")
    try:
        earlier = _Earlier.model_validate(about)
    except ValidationError:
        raise export_format.damaged(asked.export / export_format.ABOUT) from None
    recipe = earlier.recipe
    space, rerankers = Space(about["model"], recipe.source, {}, {}), _rerankers(about, recipe)
    model, settings = space.build(earlier.params), _settings(asked, about["settings"], recipe, say)
    bounds = tuple(Constraint(*each) for each in recipe.bounds)
    usual = "rmse" if "rmse" in recipe.metrics else "ndcg"
    accuracy = next((x for x in recipe.metrics if parse_metric(x).accuracy), usual)
    metrics = [accuracy, *recipe.metrics, *(each.measured for each in bounds)]
    metrics += [f"ndcg@{about['length']}"] * (about["length"] > settings.k)
    loaded, task = single.load_task(settings, metrics, rerankers)
    for line in loaded.notes:
        say(line)
    if task.split.times is None and (space.model.needs_times or _uses_times(about["weighting"])):
        raise InputError(f"This point uses times, and {asked.data} has none. Add a time column.")
    machine.check_memory(space.name, model, Shape.of(task.split.train))

    from tuner.evaluation.trial import retrain
    from tuner.export.recommender import load

    device = single.choose_device(asked.device or {"cpu": "cpu"}.get(earlier.device), say)
    ctx = Context(device, settings.seed, machine.cores(), cache=machine.shared_work())
    reranking = _for_groups(recipe, list(task.group_names))
    point = Point(
        earlier.epoch,
        recipe.val,
        {},
        {},
        about["reranker"],
        reranking,
        weighting=about["weighting"],
    )
    say(f"Training {space.name} on the new train part, to measure it")
    try:
        for trained in retrain(model, task, ctx, [point.epoch]):
            fit = trained.weighted(point.weighting)
            (measured,) = fit.with_bounds(fit.at([task.reranker_of(point)]), [0])
    except FloatingPointError as error:
        raise SearchError(f"{space.name} failed on the new data: {error}. Search again.") from None
    del trained, fit
    baseline, of_baseline = measure_baseline(task, ctx)
    change = _accuracy(accuracy, recipe, measured, of_baseline)
    change["on"] = "held-out pairs" if task.split.times is None else "the newest events"
    kept = {key: about[key] for key in ("trial", "point", "run_key", "recipe", "objectives")}
    kept |= {"val": finite(measured.val), "test": finite(measured.test), "refreshed": change}
    goal = Goal((accuracy,), bounds)
    chosen = Chosen(space, model, point, goal, settings, loaded, task, baseline)
    say(f"Training {space.name} on {'all the new data' if asked.refit else 'it again, to save it'}")

    def compared(written: Recommender) -> dict[str, Any]:
        return {
            "refreshed": change | _differences(load(asked.export), written),
            "warnings": [*written.about["warnings"], *filter(None, [_warning(change)])],
        }

    return save(chosen, asked.out, ctx, asked.refit, kept, say, compared)


def _rerankers(about: dict[str, Any], recipe: _Recipe) -> list[Space]:
    """Once it is known that every plug-in is the one that was exported."""
    spaces = list(map(Space.restore, recipe.rerankers))
    sources = {about["model"]: recipe.source} | {each.name: each.source for each in spaces}
    for name, source in sources.items():
        if source in BUILT_IN:
            continue
        file = Path(source.rpartition(":")[0])
        if not file.is_file() or export_format.digest(file) != recipe.plugins.get(name):
            raise InputError(
                f"{file} is missing or has changed since the export, so {name} may no longer be "
                "what was measured. Put the original back, or search again."
            )
    plugins.check_unchanged({"plugins": recipe.plugins}, sources)  # the files that those import
    return spaces


def _settings(
    asked: RefreshSettings, stored: dict[str, Any], recipe: _Recipe, say: Callable[[str], None]
) -> EvaluationSettings:
    new = asked.model_dump(include={"data", "columns", "split_at", *SIDE_FILES}, exclude_none=True)
    if asked.split_at:
        new |= {"split": SHARES, "split_by": "global-time"}
    elif stored.get("split_at"):
        val, test = (max(round(100 * share), 1) if share else 0 for share in recipe.shares[1:])
        new |= {"split_at": None, "split": f"{100 - val - test}/{val}/{test}"}
        say(
            f"The run was split at {stored['split_at']}. The new data is split by time in the same "
            f"shares, {new['split']}; --split-at names other moments."
        )
    return resolve(EvaluationSettings, stored, new | {"metrics": []})


def _uses_times(weighting: Params) -> bool:
    return bool(weighting.get("trend_power") or weighting.get("history_decay"))


def _for_groups(recipe: _Recipe, names: list[str]) -> Params:
    """A group keeps its strength, wherever it comes among the groups of the new data."""
    reranking = recipe.reranking
    if not (strengths := reranking.get("strength_group")):
        return reranking
    own = dict(zip(map(str.casefold, recipe.groups), strengths, strict=False))
    return reranking | {
        "strength_group": [own.get(name.casefold(), reranking["strength"]) for name in names]
    }


def _accuracy(name: str, recipe: _Recipe, now: Point, baseline: Point | None) -> dict[str, Any]:
    values = {
        "searched": recipe.test.get(name),
        "now": now.test[name],
        "low": now.bounds.get(f"low_test_{name}", now.test[name]),
        "high": now.bounds.get(f"high_test_{name}", now.test[name]),
        "baseline": baseline.test.get(name) if baseline else None,
    }
    return {"metric": name} | finite({key: x for key, x in values.items() if x is not None})


def _warning(change: dict[str, Any]) -> str | None:
    """Only if even the better end of the 95% interval has lost more than is tolerated."""
    sign, searched = parse_metric(change["metric"]).sign, change.get("searched")
    best = change.get("high" if sign > 0 else "low")
    if searched is None or best is None or sign * (searched - best) <= TOLERATED * abs(searched):
        return None
    return (
        f"On {change['on']}, {change['metric']} is {change['now']:.4g}, and it was {searched:.4g} "
        f"when this point was chosen. That is over {TOLERATED:.0%} worse, beyond chance. Run "
        "`tuner search` on the new data."
    )


def _differences(before: Recommender, after: Recommender) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in "users", "items":
        old, new = (set(getattr(each, name).tolist()) for each in (before, after))
        found[name] = {"now": len(new), "new": len(new - old), "gone": len(old - new)}
    found["pairs"] = {"now": after.split.train.nnz, "before": before.split.train.nnz}
    both = after.users[before.rows(after.users) >= 0]
    users = both[:: len(both) // COMPARED_USERS + 1]
    was, now = (
        [set(each.items[row[row >= 0]]) for row in each.lists(users)[0]] for each in (before, after)
    )
    listed = sum(map(len, now))
    kept = sum(len(old & new) for old, new in zip(was, now, strict=True))
    return found | {"kept": kept / listed if listed else None}
