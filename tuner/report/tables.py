"""The front as a table for the terminal."""

from collections.abc import Iterable

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from tuner.results.columns import reranking_cells
from tuner.results.front import matrix
from tuner.results.point import BASELINE, PLAIN, Point, Row, Trial
from tuner.results.result import Result
from tuner_metrics import parse_metric
from tuner_metrics.base import GROUP
from tuner_models import RERANKERS

SHOWN = 12  # rows of the front in the terminal
GROUPS_SHOWN = 5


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
        _add(
            table,
            trial,
            Text(trial.model),
            str(point.epoch or ""),
            Text(reranking_label(point)),
            values=values,
        )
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
        _add(table, trial, Text(reranking_label(point)), values=values)
    return table


def _table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for title in "trial", *titles:
        table.add_column(title, justify="left" if title == "model" else "right", overflow="fold")
    return table


def _add(table: Table, trial: Trial, *labels: Text | str, values: Iterable[float | None]) -> None:
    number, style = ("baseline", "dim") if trial.number == BASELINE else (str(trial.number), None)
    table.add_row(number, *labels, *map(figure, values), style=style)


def reranking_label(point: Point) -> str:
    """A strength, the range of those by group, or a plug-in's name and settings."""
    numbers = [each for each in reranking_cells(point).values() if not isinstance(each, bool)]
    texts = [f"{each:.3g}" if isinstance(each, float) else str(each) for each in numbers]
    if point.reranker not in (PLAIN, *RERANKERS):
        return " ".join([point.reranker, *texts])
    return texts[0] if len(texts) == 1 else f"{min(numbers[1:]):.2g}-{max(numbers[1:]):.2g}"


def thinned(result: Result, most: int) -> list[Row]:
    """Each objective's best point, then whichever lies farthest from those already chosen."""
    rows = list(result.front)
    if len(rows) > most and result.goal.compares_groups and result.baseline:
        # Lists with no hits are perfectly fair, and would crowd out the useful points.
        floor = result.baseline.point.val.get("ndcg", 0)
        rows = [row for row in rows if row.point.val["ndcg"] >= floor] or rows
    if len(rows) <= most:
        return rows
    values = matrix(result.goal, (row.point for row in rows))
    values *= result.goal.signs / np.maximum(np.ptp(values, axis=0), 1e-300)
    chosen = set(values.argmax(axis=0).tolist())
    while len(chosen) < most:
        gaps = np.linalg.norm(values[:, None] - values[sorted(chosen)], axis=2).min(axis=1)
        chosen.add(int(gaps.argmax()))
    return [rows[index] for index in sorted(chosen)]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if abs(value) < 10 else f"{value:,.1f}"
