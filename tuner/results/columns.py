"""Points as rows of a table: for the CSV files, for JSON and for pandas."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tuner.results.goal import Goal
from tuner.results.importance import Importance
from tuner.results.point import PLAIN, Params, Point, Row
from tuner.results.result import Result
from tuner_metrics.base import BAND, GROUP
from tuner_models import RERANKERS

if TYPE_CHECKING:
    import pandas as pd


def cells(row: Row) -> dict[str, Any]:
    """A point's columns. What a fit found, such as the λ it used, replaces what it was given."""
    trial, point = row
    own = {"trial": trial.number, "model": trial.model, "epoch": point.epoch}
    own |= {f"val_{name}": value for name, value in point.val.items()}
    own |= {f"test_{name}": value for name, value in point.test.items()}
    own |= {f"refit_test_{name}": value for name, value in point.refit.items()}
    own |= reranking_cells(point) | {"reranker": point.reranker}
    own["point"] = point.facts.get("point") if row.place is None else row.place
    settings = trial.params | point.facts | point.weighting
    return own | {key: value for key, value in settings.items() if key not in own} | point.bounds


def reranking_cells(point: Point) -> dict[str, Any]:
    """A list is numbered from 1, and a plug-in's settings carry its name."""
    prefix, found = f"{point.reranker}." * (point.reranker not in (PLAIN, *RERANKERS)), Params()
    for key, value in point.reranking.items():
        if isinstance(value, list):
            found |= {f"{prefix}{key}{number}": each for number, each in enumerate(value, 1)}
        elif prefix or value is not False:
            found[prefix + key] = value
    return found


def reported(goal: Goal, values: Mapping[str, float]) -> dict[str, float]:
    """The metrics among a point's values, and the groups' nDCGs if the goal compares groups."""
    hidden = (BAND,) if goal.compares_groups else (BAND, GROUP)
    return {name: value for name, value in values.items() if not name.startswith(hidden)}


def columns(goal: Goal, rows: Sequence[Row]) -> list[str]:
    """The goal's metrics come first."""
    recorded = dict.fromkeys((name for row in rows for name in row.point.val), 0.0)
    metrics = dict.fromkeys([*goal.metrics, *reported(goal, recorded)])
    measured = [f"{part}_{name}" for part in ("val", "test") for name in metrics]
    if any(row.point.refit for row in rows):
        measured += [f"refit_test_{name}" for name in metrics]
    settings = [
        key for row in rows for key in (*row.trial.params, *row.point.facts, *row.point.weighting)
    ]
    reranking = [key for row in rows for key in reranking_cells(row.point)]
    named = ["reranker"] * any(row.point.reranker not in (PLAIN, "bonus") for row in rows)
    bounds = [key for row in rows for key in row.point.bounds]
    names = ["trial", "model", "epoch", *measured, *named, "strength", *reranking, "point"]
    return list(dict.fromkeys([*names, *settings, *bounds]))


def as_csv(names: Sequence[str], rows: Iterable[Row], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows({key: inert(value) for key, value in cells(row).items()} for row in rows)
    return text.getvalue()


def frame(result: Result, rows: Iterable[Row]) -> "pd.DataFrame":
    """Some of a run's points, with the columns of points.csv."""
    import pandas as pd

    names = dict.fromkeys(["trial", "point", *columns(result.goal, list(result.rows()))])
    return pd.DataFrame(list(map(cells, rows)), columns=list(names))


def importance_csv(found: Iterable[Importance]) -> str:
    text = io.StringIO()
    rows = [Importance._fields, *(map(inert, each) for each in found)]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
