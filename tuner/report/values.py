"""A point's values on validation, on test, and on test after a refit."""

from collections.abc import Iterable

from tuner.results.point import BASELINE, Point, Row, Trial
from tuner.results.result import Result
from tuner_metrics import parse_metric
from tuner_models import MODELS

Interval = tuple[float, float]
ROUNDING = 1e-6


def is_given(trial: Trial) -> bool:
    """Whether it is a system of `--baseline`, and not one of tuner's own baselines."""
    return trial.number < BASELINE and trial.model not in MODELS


def given_systems(result: Result) -> list[Row]:
    return [row for row in result.systems if is_given(row.trial)]


def with_systems_as_refits(result: Result) -> Result:
    """For a run that masks validation at test, as a refit does.

    Another system is known only by its lists, which are then measured as a refit's are.
    """
    if not any(row.point.refit for row in result.front):
        return result
    return result.with_refits(
        {str(x.trial.number): {"0": x.point.test} for x in given_systems(result)}
    )


def values(row: Row, part: str) -> dict[str, float]:
    return getattr(row.point, part)


def interval(point: Point, part: str, key: str) -> Interval | None:
    """None for one that lacks its own value, as some of version 0.1.0's for UMAD do."""
    low, high = (point.bounds.get(f"{end}_{part}_{key}") for end in ("low", "high"))
    if low is None or high is None:
        return None
    value = getattr(point, part).get(key, low)
    return (low, high) if low - ROUNDING <= value <= high + ROUNDING else None


def difference(row: Row, other: Row, part: str, key: str) -> tuple[float | None, Interval | None]:
    """With its paired interval, which a search measures against the systems of `--baseline`."""
    ours, theirs = values(row, part).get(key), values(other, part).get(key)
    if ours is None or theirs is None:
        return None, None
    given = is_given(other.trial)
    paired = interval(row.point, part, f"{key}_vs_{other.trial.model}") if given else None
    return ours - theirs, paired


def parts(result: Result) -> list[str]:
    """Those that a run has. An empty test part still has the figures of the fit."""
    first = next(result.rows(), None)
    measured = (name for name in result.goal.metrics if parse_metric(name).task != "fit")
    if not (first and any(name in first.point.test for name in measured)):
        return ["val"]
    return ["val", "test", *["refit"] * any(row.point.refit for row in result.front)]


def quoted(offered: list[str], points: Iterable[Point], masked: bool) -> str:
    """The part whose values are to be quoted for these points.

    A refit always masks validation. Unless test is `masked` too, that is another experiment, which
    validation does not predict.
    """
    refitted = "refit" in offered and masked and all(point.refit for point in points)
    return "refit" if refitted else offered[:2][-1]
