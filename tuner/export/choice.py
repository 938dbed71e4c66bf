"""Which of a run's points to export. Only validation values are read."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tuner.errors import InputError
from tuner.results.columns import reported
from tuner.results.front import matrix
from tuner.results.goal import Constraint, Goal
from tuner.results.point import Point, Row, Trial
from tuner.results.result import Result
from tuner_metrics import parse_metric
from tuner_models import MODELS

# A trial's points again, with the draws of these metrics.
Resample = Callable[[Trial, tuple[str, ...]], Sequence[Point]]


def conditions_of(require: Sequence[str], k: int) -> list[Constraint]:
    """Every point has the bare metrics, so `aplt@20` is looked up as `aplt` when k is 20."""
    return [
        replace(each, metric=spec.name)
        if (spec := parse_metric(each.measured)).cutoff == k
        else each
        for each in map(Constraint.parse, require)
    ]


def goal_of(result: Result, conditions: Sequence[Constraint], confidence: float | None) -> Goal:
    goal = replace(
        result.goal,
        constraints=tuple(dict.fromkeys(conditions)),
        confidence=confidence or result.goal.confidence,
        references={name: row.point for name, row in result.references.items()},
    )
    goal.check_references(row.trial.model for row in result.baselines)
    return goal


def choose(
    result: Result,
    asked: Sequence[Constraint],
    trial: int | None = None,
    point: int | None = None,
    *,
    by: str | None = None,
    confidence: float | None = None,
    resample: Resample = lambda trial, names: trial.points,
) -> Row:
    """The best point that meets `asked` and the run's own constraints.

    A point that is named exactly need only meet `asked`.
    """
    rows = list(result.rows()) if trial is None else _rows_of(_find(result, trial), point)
    if not rows:
        raise InputError("This run has no complete trial to export. Go on with `tuner resume`.")
    flags = {each.measured: f"--require {each}" for each in asked} | (
        {by: f"--by {by}"} if by else {}
    )
    for name, flag in flags.items():
        if not any(name in row.point.val for row in rows):
            raise InputError(
                f"{flag}: the search did not measure {name} for these points. "
                f"Choose from {', '.join(reported(result.goal, rows[0].point.val))}, or search "
                "with --metrics."
            )
    goal = goal_of(
        result, [*asked, *(result.goal.constraints if point is None else ())], confidence
    )
    estimated, surely = replace(goal, confidence=0.5), _surely(result, goal, resample)
    for row in best_first(goal, rows, by):
        if not estimated.violation(row.point) and surely(row):
            return row
    nearest = min(rows, key=lambda row: goal.violation(row.point))
    names = [*(each.measured for each in goal.constraints), *goal.objectives]
    values = {name: nearest.point.val.get(name, math.nan) for name in names}
    margin = f" with {goal.confidence:.0%} confidence" * (not estimated.violation(nearest.point))
    raise InputError(
        f"No point{'' if trial is None else ' named'} meets "
        f"{' and '.join(map(str, goal.constraints))} on validation{margin}. The nearest has "
        f"{', '.join(f'{n} {v:.6g}' for n, v in values.items())}. Ask for "
        f"less{', lower --confidence' * bool(margin)}, or take it with no --require and --trial "
        f"{nearest.trial.number} --point {nearest.place}."
    )


def best_first(goal: Goal, rows: Sequence[Row], by: str | None = None) -> list[Row]:
    """A relative bound says how much of an objective may be given up, so the next one decides.

    Later objectives break ties, so that the first is never a dominated point.
    """
    bounded = [parse_metric(each.measured) for each in goal.constraints if each.reference]

    def given_up(name: str) -> bool:
        spec = parse_metric(name)
        return any(each == spec or (each.accuracy and spec.accuracy) for each in bounded)

    names = [*filter(None, [by]), *sorted(goal.objectives, key=given_up), goal.accuracy]
    ordering = replace(goal, objectives=tuple(dict.fromkeys(names)))
    merit = np.nan_to_num(
        matrix(ordering, (row.point for row in rows)) * ordering.signs, nan=-np.inf
    )
    return [rows[at] for at in np.lexsort(-merit.T[::-1])]


def _surely(result: Result, goal: Goal, resample: Resample) -> Callable[[Row], bool]:
    """A search keeps the draws of its own metrics. For others, a trial is trained again."""
    held_out = [each for each in goal.constraints if parse_metric(each.measured).held_out]
    names, again = tuple(each.measured for each in held_out), cache(resample)

    def with_draws(row: Row) -> Point:
        val, draws = row.point.val, row.point.draws
        if goal.confidence == 0.5 or all(key in draws for x in held_out for key in x.keys(val)):
            return row.point
        return replace(row.point, draws=again(row.trial, names)[row.place or 0].draws)

    def meets(row: Row) -> bool:
        return not replace(goal, references=named()).violation(with_draws(row))

    @cache
    def named() -> dict[str, Point]:
        wanted, rows = {each.reference for each in held_out}, result.references
        return {
            name: with_draws(row) if name in wanted else row.point for name, row in rows.items()
        }

    return meets


def _find(result: Result, number: int) -> Trial:
    own = (row.trial for row in result.baselines if row.trial.model in MODELS)
    for trial in (*own, *result.trials):
        if trial.number == number and trial.points:
            return trial
    raise InputError(
        f"--trial {number}: this run has no trial of that number with any points. "
        "Take one from its front.csv or points.csv."
    )


def _rows_of(trial: Trial, index: int | None) -> list[Row]:
    if index is not None and index >= len(trial.points):
        raise InputError(
            f"--point {index}: trial {trial.number} has the points 0 to {len(trial.points) - 1}. "
            "Name one of those."
        )
    return [Row(trial, each) for each in (trial.points if index is None else [trial.points[index]])]
