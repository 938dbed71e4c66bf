"""Which of a run's points to export. Only validation values are read."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tuner.errors import InputError
from tuner.results.columns import reported
from tuner.results.goal import Constraint, Values
from tuner.results.point import BASELINE, Row, Trial
from tuner.results.result import Result
from tuner_metrics import parse_metric


def conditions_of(require: Sequence[str], k: int) -> list[Constraint]:
    """Every point has the bare metrics, so `aplt@20` is looked up as `aplt` when k is 20."""
    return [
        replace(each, metric=spec.name) if (spec := parse_metric(each.metric)).cutoff == k else each
        for each in map(Constraint.parse, require)
    ]


def is_exposure(name: str) -> bool:
    return parse_metric(name).name == "aplt"


def missed(conditions: Sequence[Constraint], values: Values) -> list[Constraint]:
    """A metric that a point lacks, or that is NaN, meets no condition."""
    return [each for each in conditions if not _shortfall(each, values) <= 0]


def choose(
    result: Result, asked: Sequence[Constraint], trial: int | None = None, point: int | None = None
) -> Row:
    """The best point by the first objective that meets `asked` and the run's own constraints.

    A point that is named exactly need only meet `asked`.
    """
    rows = list(result.rows()) if trial is None else _rows_of(_find(result, trial), point)
    if not rows:
        raise InputError("This run has no complete trial to export. Go on with `tuner resume`.")
    for each in asked:
        if not any(each.metric in row.point.val for row in rows):
            raise InputError(
                f"--require {each}: the search did not measure {each.metric} for these points. "
                f"Choose from {', '.join(reported(result.goal, rows[0].point.val))}, or search "
                "with --metrics."
            )
    conditions = [*asked, *(result.goal.constraints if point is None else ())]
    # Best first. Later objectives break ties, so that the choice is never a dominated point.
    signs = dict(zip(result.goal.objectives, result.goal.signs, strict=True)).items()
    rows.sort(key=lambda row: [-sign * row.point.val.get(name, 0) for name, sign in signs])
    for row in rows:
        if not missed(conditions, row.point.val):
            return row
    nearest = min(
        rows, key=lambda row: sum(max(0, _shortfall(each, row.point.val)) for each in conditions)
    )
    names = [*(each.metric for each in conditions), *result.goal.objectives]
    values = {name: nearest.point.val.get(name, math.nan) for name in names}
    raise InputError(
        f"No point{'' if trial is None else ' named'} meets {' and '.join(map(str, conditions))} "
        f"on validation. The nearest has {', '.join(f'{n} {v:.6g}' for n, v in values.items())}. "
        f"Ask for less, or take it with no --require and "
        f"--trial {nearest.trial.number} --point {nearest.place}."
    )


def _shortfall(condition: Constraint, values: Values) -> float:
    known = math.isfinite(values.get(condition.metric, math.nan))
    return condition.shortfall(values) if known else math.inf


def _find(result: Result, number: int) -> Trial:
    if number == BASELINE and result.baseline:
        return result.baseline.trial
    for trial in result.trials:
        if trial.number == number and trial.points:
            return trial
    raise InputError(
        f"--trial {number}: this run has no complete trial of that number. "
        "Take one from its front.csv or points.csv."
    )


def _rows_of(trial: Trial, index: int | None) -> list[Row]:
    if index is not None and index >= len(trial.points):
        raise InputError(
            f"--point {index}: trial {trial.number} has the points 0 to {len(trial.points) - 1}. "
            "Name one of those."
        )
    return [Row(trial, each) for each in (trial.points if index is None else [trial.points[index]])]
