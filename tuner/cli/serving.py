"""The commands that make an export or use one, and what they print."""

import shlex
from collections.abc import Iterator
from typing import Any

from tuner.cli.output import complain, say, show, show_json, show_metrics
from tuner.export.lists import write_lists, write_similar
from tuner.export.options import (
    ExportSettings,
    RecommendSettings,
    RefreshSettings,
    SimilarSettings,
)
from tuner.results.goal import Constraint
from tuner_metrics import parse_metric
from tuner_metrics.base import GROUP


def export(settings: ExportSettings, as_json: bool) -> None:
    """Save a run's best point that meets the conditions, as a model that serves lists."""
    from tuner.export import build

    about = build.export(settings, say)
    parts = {"recorded val": about["val"], "recorded test": about["test"]}
    lines = list(_group_changes(about))
    if about["refit"]:
        lines.insert(
            0, "The recorded values are from before the refit, which leaves no data to measure on."
        )
    _conclude(settings, about, parts, lines, as_json)


def refresh(settings: RefreshSettings, as_json: bool) -> None:
    """Fit an export's point on new data, with no search, and say what has changed."""
    from tuner.export.refresh import refresh

    about = refresh(settings, say)
    parts = {"test, when chosen": about["recipe"]["test"], "test, new data": about["test"]}
    _conclude(settings, about, parts, list(_changes(about["refreshed"])), as_json)


def _conclude(
    settings: ExportSettings | RefreshSettings,
    about: dict[str, Any],
    parts: dict[str, dict[str, float]],
    lines: list[str],
    as_json: bool,
) -> None:
    line = say if as_json else show
    conditions = [Constraint.parse(each).measured for each in about["conditions"]]
    names = [name for name in [*about["objectives"], *conditions] if name in about["val"]]
    if not as_json:
        show_metrics(
            {
                title: {name: values[name] for name in names if name in values}
                for title, values in (parts | {"as served": about["served"]}).items()
                if values
            }
        )
    if about["reproduced"]:
        checked = [f"{n} {v:.4g}" for n, v in about["retrained_val"].items() if n in names]
        line(
            f"The export reproduces its recorded validation values: {', '.join(checked) or 'all'}."
        )
    if added := about["added_strength"]:
        line(f"The strength was changed by {added:+.3g}, so that the served lists meet the bounds.")
    for text in lines:
        line(text)
    for warning in about["warnings"]:
        complain(f"Warning: {warning}")
    folder = shlex.quote(str(settings.out))
    line(f"Saved. To write its lists: tuner recommend {folder} --out lists.tsv")
    model_uri = None
    if settings.mlflow:
        from tuner.export.publishing import log_model

        model_uri = log_model(settings.out, about)
        line(f"To serve it: mlflow models serve -m {model_uri} --env-manager local")
    if as_json:
        show_json({"export": str(settings.out), **about, "model_uri": model_uri})


def _changes(change: dict[str, Any]) -> Iterator[str]:
    counts = (
        "{now:,} {name} ({new:,} new, {gone:,} gone)".format(name=name, **change[name])
        for name in ("users", "items")
    )
    pairs = "{now:,} pairs (before: {before:,})".format(**change["pairs"])
    yield f"The model now has {', '.join(counts)} and {pairs}."
    if change["kept"] is not None:
        yield f"For users of both exports, {change['kept']:.0%} of the listed items are the same."
    if {"now", "low", "high"} <= change.keys():
        baseline = (
            f", and the baseline has {change['baseline']:.4g}" if "baseline" in change else ""
        )
        text = "On {on}, {metric} is {now:.4g} (95% interval {low:.4g} to {high:.4g})"
        yield f"{text.format(**change)}{baseline}."


def _group_changes(about: dict[str, Any]) -> Iterator[str]:
    """A gap between groups can close merely by serving some of them worse."""
    named = [*about["objectives"], *(Constraint.parse(x).measured for x in about["conditions"])]
    own = about["test"] or about["val"]
    groups = {
        key: name for n, name in enumerate(about["groups"], 1) if (key := f"{GROUP}{n}") in own
    }
    if groups and any(parse_metric(name).grouped for name in named):
        for system, theirs in about["compared"].items():
            changes = (
                f"{name} {own[key] - theirs[key]:+.4f}"
                for key, name in groups.items()
                if key in theirs
            )
            yield f"Each group's test nDCG, against {system}: {', '.join(changes)}"


def recommend(settings: RecommendSettings, as_json: bool) -> None:
    """Write lists from an export, leaving out every item that a user is known to have."""
    counts = write_lists(settings, say)
    if as_json:
        show_json({"out": str(settings.out), **counts})
    else:
        show(f"Wrote {counts['rows']:,} rows for {counts['users']:,} users to {settings.out}")


def similar(settings: SimilarSettings, as_json: bool) -> None:
    """Write each item's most similar items, according to an export's model."""
    counts = write_similar(settings, say)
    if as_json:
        show_json({"out": str(settings.out), **counts})
    else:
        show(f"Wrote {counts['rows']:,} rows for {counts['items']:,} items to {settings.out}")
