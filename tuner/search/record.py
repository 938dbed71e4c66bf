"""What a search has found: its trials, their points, and the front."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from tuner.search.goal import Goal
    from tuner.search.point import Point
    from tuner.search.space import Params

BASELINE = -1  # the trial number of the baseline, which is no part of the budget or the front


@dataclass(frozen=True, eq=False)
class Trial:
    """One training. A stopped one was under way when the search ended, and runs again on resume."""

    number: int
    model: str
    params: Params
    status: Literal["complete", "failed", "stopped"]
    started: float
    seconds: float
    points: tuple[Point, ...] = ()
    error: str = ""
    halted: bool = False  # successive halving ended it early


class Row(NamedTuple):
    trial: Trial
    point: Point

    @property
    def place(self) -> int | None:
        """The number that `--point` takes. A retrained point is not its trial's, and has none."""
        return next((at for at, each in enumerate(self.trial.points) if each is self.point), None)


class Mark(NamedTuple):
    """The hypervolume of the finished trials' front, when one more had finished."""

    time: float
    hypervolume: float
    spent: float  # seconds of search, without the pauses of a resumed run


@dataclass(frozen=True)
class Result:
    """A search at one moment. It never changes, so other threads may read it."""

    goal: Goal
    trials: tuple[Trial, ...] = ()  # in the order in which they ended
    front: tuple[Row, ...] = ()  # best first, by the first objective
    baseline: Row | None = None
    history: tuple[Mark, ...] = ()
    reason: str = ""  # why it stopped; empty while it runs
    interrupted: bool = False
    running: tuple[Trial, ...] = ()  # with their points so far, which the front includes

    def rows(self) -> Iterator[Row]:
        for trial in sorted((*self.trials, *self.running), key=lambda trial: trial.number):
            yield from (Row(trial, point) for point in trial.points)

    def having(self, status: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == status]

    def nearest(self, count: int) -> list[Row]:
        """The points that come closest to meeting the constraints."""
        return sorted(self.rows(), key=lambda row: self.goal.violation(row.point.val))[:count]

    def hypervolume(self, part: str = "val") -> float:
        """Of the front that validation chose. Points with no values on that part count for none."""
        from tuner.search import front

        reference = self.goal.reference(self.baseline.point.val if self.baseline else {})
        return front.hypervolume(self.goal, [row.point for row in self.front], part, reference)

    def with_baseline(self, trial: Trial) -> Result:
        point = trial.points[-1]
        return replace(self, baseline=Row(trial, point), goal=self.goal.anchored(point.val))

    def with_finished(self, trial: Trial, spent: float) -> Result:
        after = replace(self, trials=(*self.trials, trial), front=self._front_with([trial]))
        unchanged = self.history and all(row.trial is not trial for row in after.front)
        volume = self.history[-1].hypervolume if unchanged else after.hypervolume()
        mark = Mark(trial.started + trial.seconds, volume, spent)
        return replace(after, history=(*self.history, mark))

    def with_running(self, trials: Sequence[Trial]) -> Result:
        return replace(self, running=tuple(trials), front=self._front_with(trials))

    def with_stopped(self, trials: Sequence[Trial]) -> Result:
        return replace(self, trials=(*self.trials, *trials), front=self._front_with(trials))

    def _front_with(self, trials: Sequence[Trial]) -> tuple[Row, ...]:
        from tuner.search import front

        return front.extended(self.goal, self.front, *trials)
