"""What every table of the front shares: which points it lists, and how it prints them."""

import numpy as np

from tuner.results.columns import reranking_cells
from tuner.results.front import matrix
from tuner.results.point import PLAIN, Point, Row
from tuner.results.result import Result
from tuner_models import RERANKERS

SHOWN = 12  # rows of the front in a table


def listed(result: Result, most: int) -> list[Row]:
    """A spread of the front, or else the points nearest to feasible."""
    return thinned(result, most) if result.front else result.nearest(5)


def useful(result: Result) -> list[Row]:
    """The front without the points that are less accurate than the baseline, unless all are."""
    goal, rows = result.goal, list(result.front)
    if not (result.baseline and goal.accuracy in result.baseline.point.val):
        return rows
    floor = goal.accuracy_of(result.baseline.point)
    return [row for row in rows if goal.accuracy_of(row.point) >= floor] or rows


def reranking_label(point: Point) -> str:
    """A strength, the range of those by group, or a plug-in's name and settings."""
    numbers = [each for each in reranking_cells(point).values() if not isinstance(each, bool)]
    texts = [f"{each:.3g}" if isinstance(each, float) else str(each) for each in numbers]
    if point.reranker == "prices":
        return f"prices {point.strength:.3g}"
    if point.reranker not in (PLAIN, *RERANKERS):
        return " ".join([point.reranker, *texts])
    return texts[0] if len(texts) == 1 else f"{min(numbers[1:]):.2g}-{max(numbers[1:]):.2g}"


def thinned(result: Result, most: int) -> list[Row]:
    """Each objective's best point, then whichever lies farthest from those already chosen."""
    rows = useful(result)
    if len(rows) <= most:
        return rows
    values = matrix(result.goal, (row.point for row in rows))
    values *= result.goal.signs / np.maximum(np.ptp(values, axis=0), 1e-300)
    chosen = set(values.argmax(axis=0).tolist())
    while len(chosen) < most:
        gaps = np.linalg.norm(values[:, None] - values[sorted(chosen)], axis=2).min(axis=1)
        chosen.add(int(gaps.argmax()))
    return [rows[index] for index in sorted(chosen)]


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    digits = 4 if abs(value) < 10 else 0 if float(value).is_integer() else 1
    return f"{value:{sign},.{digits}f}"


def span(ends: tuple[float, float] | None, sign: str = "") -> str:
    """An interval by its ends, since it need not be symmetric."""
    return " to ".join(figure(end, sign) for end in ends or ())
