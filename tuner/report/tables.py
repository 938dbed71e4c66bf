"""Points as CSV, and the front as a table for the terminal."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from tuner.search.goal import Goal
from tuner.search.record import BASELINE, Result, Row
from tuner_metrics import parse_metric

SHOWN = 12  # rows of the front in the terminal


def cells(row: Row) -> dict[str, Any]:
    """A point's columns. What a fit found, such as the λ it used, replaces what it was given."""
    trial, point = row
    own = {"trial": trial.number, "model": trial.model, "epoch": point.epoch}
    own |= {f"val_{name}": value for name, value in point.val.items()}
    own |= {f"test_{name}": value for name, value in point.test.items()}
    own["strength"] = point.strength
    return own | {
        key: value for key, value in (trial.params | point.facts).items() if key not in own
    }


def columns(goal: Goal, rows: Sequence[Row]) -> list[str]:
    """The goal's metrics come first."""
    metrics = dict.fromkeys([*goal.metrics, *(name for row in rows for name in row.point.val)])
    measured = [f"{part}_{name}" for part in ("val", "test") for name in metrics]
    settings = [key for row in rows for key in (*row.trial.params, *row.point.facts)]
    return list(dict.fromkeys(["trial", "model", "epoch", *measured, "strength", *settings]))


def as_csv(names: Sequence[str], rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in cells(row).items()} for row in rows)
    return text.getvalue()


def front_table(result: Result) -> Table:
    """The front, or else the points nearest to feasible, above the baseline."""
    goal = result.goal
    rows = thinned(result, SHOWN) if result.front else result.nearest(5)
    metrics = goal.metrics
    # Test values are shown only while the table still fits 80 columns.
    tested = [name for name in metrics if parse_metric(name).task != "fit"][
        : max(0, 5 - len(metrics))
    ]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column("trial", justify="right")
    table.add_column("model", overflow="fold")
    titles = [f"val\n{name}" for name in metrics] + [f"test\n{name}" for name in tested]
    for title in "epoch", "strength", *titles:
        table.add_column(title, justify="right", overflow="fold")
    for trial, point in [*rows, *([result.baseline] if result.baseline else [])]:
        values = [point.val.get(name) for name in metrics] + [point.test.get(n) for n in tested]
        table.add_row(
            "baseline" if trial.number == BASELINE else str(trial.number),
            Text(trial.model),
            str(point.epoch or ""),
            f"{point.strength:.3g}",
            *map(figure, values),
            style="dim" if trial.number == BASELINE else None,
        )
    return table


def thinned(result: Result, most: int) -> list[Row]:
    """Each objective's best point, then whichever lies farthest from those already chosen."""
    import numpy as np

    from tuner.search.front import matrix

    if len(result.front) <= most:
        return list(result.front)
    values = matrix(result.goal, (row.point for row in result.front))
    values *= np.where(result.goal.maximise, 1, -1) / np.maximum(np.ptp(values, axis=0), 1e-300)
    chosen = set(values.argmax(axis=0).tolist())
    while len(chosen) < most:
        gaps = np.linalg.norm(values[:, None] - values[sorted(chosen)], axis=2).min(axis=1)
        chosen.add(int(gaps.argmax()))
    return [result.front[index] for index in sorted(chosen)]


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if abs(value) < 10 else f"{value:,.1f}"


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe leads it."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
