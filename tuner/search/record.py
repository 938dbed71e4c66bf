"""What a search has found: its trials, their points, and the front."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tuner.search.goal import Goal
from tuner.search.point import Point
from tuner.search.space import Params

BASELINE = -1  # the trial number of the baseline, which is no part of the budget or the front


@dataclass(frozen=True, eq=False)
class Trial:
    """One finished training. A stopped one was under way when the search ended."""

    number: int
    model: str
    params: Params
    status: Literal["complete", "failed", "stopped"]
    started: float
    seconds: float
    points: tuple[Point, ...] = ()
    error: str = ""


class Row(NamedTuple):
    trial: Trial
    point: Point


class Mark(NamedTuple):
    """The front's hypervolume when a trial had finished."""

    time: float
    hypervolume: float


@dataclass(frozen=True)
class Result:
    """A search at one moment. It never changes, so other threads may read it."""

    goal: Goal
    trials: tuple[Trial, ...] = ()  # in the order in which they finished
    front: tuple[Row, ...] = ()  # best first, by the first objective
    baseline: Row | None = None
    history: tuple[Mark, ...] = ()
    reason: str = ""  # why it stopped; empty while it runs
    interrupted: bool = False

    def rows(self) -> Iterator[Row]:
        for trial in sorted(self.trials, key=lambda trial: trial.number):
            yield from (Row(trial, point) for point in trial.points)

    def having(self, status: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == status]

    def nearest(self, count: int) -> list[Row]:
        """The points that come closest to meeting the constraints."""
        return sorted(self.rows(), key=lambda row: self.goal.violation(row.point.val))[:count]
