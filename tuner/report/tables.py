"""Points as CSV, and the front as a table for the terminal."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from tuner.report.importance import Importance
from tuner.search.goal import Goal
from tuner.search.point import Point
from tuner.search.record import BASELINE, Result, Row, Trial
from tuner_metrics import parse_metric
from tuner_metrics.base import BAND, GROUP

if TYPE_CHECKING:
    import pandas as pd

SHOWN = 12  # rows of the front in the terminal
GROUPS_SHOWN = 5


def cells(row: Row) -> dict[str, Any]:
    """A point's columns. What a fit found, such as the λ it used, replaces what it was given."""
    trial, point = row
    own = {"trial": trial.number, "model": trial.model, "epoch": point.epoch}
    own |= {f"val_{name}": value for name, value in point.val.items()}
    own |= {f"test_{name}": value for name, value in point.test.items()}
    own |= _strengths(point)
    own["point"] = row.place
    settings = trial.params | point.facts
    return own | {key: value for key, value in settings.items() if key not in own} | point.bounds


def reported(goal: Goal, values: Mapping[str, float]) -> dict[str, float]:
    """The metrics among a point's values, and the groups' nDCGs if the goal compares groups."""
    hidden = (BAND,) if goal.compares_groups else (BAND, GROUP)
    return {name: value for name, value in values.items() if not name.startswith(hidden)}


def columns(goal: Goal, rows: Sequence[Row]) -> list[str]:
    """The goal's metrics come first."""
    recorded = dict.fromkeys((name for row in rows for name in row.point.val), 0.0)
    metrics = dict.fromkeys([*goal.metrics, *reported(goal, recorded)])
    measured = [f"{part}_{name}" for part in ("val", "test") for name in metrics]
    settings = [key for row in rows for key in (*row.trial.params, *row.point.facts)]
    strengths = [key for row in rows for key in _strengths(row.point)]
    bounds = [key for row in rows for key in row.point.bounds]
    names = ["trial", "model", "epoch", *measured, "strength", *strengths, "point"]
    return list(dict.fromkeys([*names, *settings, *bounds]))


def as_csv(names: Sequence[str], rows: Iterable[Row], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in cells(row).items()} for row in rows)
    return text.getvalue()


def frame(result: Result, rows: Iterable[Row]) -> "pd.DataFrame":
    """Some of a run's points, with the columns of points.csv."""
    import pandas as pd

    names = dict.fromkeys(["trial", "point", *columns(result.goal, list(result.rows()))])
    return pd.DataFrame(list(map(cells, rows)), columns=list(names))


def importance_csv(found: Iterable[Importance]) -> str:
    text = io.StringIO()
    rows = [Importance._fields, *(map(_inert, each) for each in found)]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def shown(result: Result) -> list[Row]:
    """The terminal's rows: a dozen points at most, then the baseline."""
    return [*listed(result, SHOWN), *([result.baseline] if result.baseline else [])]


def listed(result: Result, most: int) -> list[Row]:
    """A spread of the front, or else the points nearest to feasible."""
    return thinned(result, most) if result.front else result.nearest(5)


def front_table(result: Result) -> Table:
    metrics = result.goal.metrics
    # Test values are shown only while the table still fits 80 columns.
    tested = [name for name in metrics if parse_metric(name).task != "fit"][
        : max(0, 5 - len(metrics))
    ]
    titles = [f"val\n{name}" for name in metrics] + [f"test\n{name}" for name in tested]
    table = _table("model", "epoch", "strength", *titles)
    for trial, point in shown(result):
        values = [point.val.get(name) for name in metrics] + [point.test.get(n) for n in tested]
        _add(table, trial, Text(trial.model), str(point.epoch or ""), _span(point), values=values)
    return table


def group_table(result: Result) -> Table:
    """The same points on test, by group: a gap can close merely by serving the best group worse."""
    rows = shown(result)
    part = "test" if "umad" in rows[0].point.test else "val"
    groups = [name for name in getattr(rows[0].point, part) if name.startswith(GROUP)]
    groups = groups if len(groups) <= GROUPS_SHOWN else []
    titles = [f"ndcg\ngroup {name.removeprefix(GROUP)}" for name in groups]
    floors = [f"noise_{part}_umad"] if "umad" in result.goal.named else []
    floor = ["noise\nfloor"] * len(floors)
    table = _table("strength", f"{part}\numad", *floor, "worst\nndcg", *titles)
    for trial, point in rows:
        found = getattr(point, part) | point.bounds
        values = map(found.get, ["umad", *floors, "worst_ndcg", *groups])
        _add(table, trial, _span(point), values=values)
    return table


def _table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for title in "trial", *titles:
        table.add_column(title, justify="left" if title == "model" else "right", overflow="fold")
    return table


def _add(table: Table, trial: Trial, *labels: Text | str, values: Iterable[float | None]) -> None:
    number, style = ("baseline", "dim") if trial.number == BASELINE else (str(trial.number), None)
    table.add_row(number, *labels, *map(figure, values), style=style)


def _strengths(point: Point) -> dict[str, float]:
    by_group = enumerate(point.group_strengths, 1)
    own = {"strength": point.strength} | {f"strength_group{n}": each for n, each in by_group}
    return own | {"flat": True} if point.flat else own


def _span(point: Point) -> str:
    if not point.group_strengths:
        return f"{point.strength:.3g}"
    return f"{min(point.group_strengths):.1f}-{max(point.group_strengths):.1f}"


def thinned(result: Result, most: int) -> list[Row]:
    """Each objective's best point, then whichever lies farthest from those already chosen."""
    import numpy as np

    from tuner.search.front import matrix

    rows = list(result.front)
    if len(rows) > most and result.goal.compares_groups and result.baseline:
        # Lists with no hits are perfectly fair, and would crowd out the useful points.
        floor = result.baseline.point.val.get("ndcg", 0)
        rows = [row for row in rows if row.point.val["ndcg"] >= floor] or rows
    if len(rows) <= most:
        return rows
    values = matrix(result.goal, (row.point for row in rows))
    values *= np.where(result.goal.maximise, 1, -1) / np.maximum(np.ptp(values, axis=0), 1e-300)
    chosen = set(values.argmax(axis=0).tolist())
    while len(chosen) < most:
        gaps = np.linalg.norm(values[:, None] - values[sorted(chosen)], axis=2).min(axis=1)
        chosen.add(int(gaps.argmax()))
    return [rows[index] for index in sorted(chosen)]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if abs(value) < 10 else f"{value:,.1f}"


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
