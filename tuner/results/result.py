"""What a search has found: its trials, their points, and the front."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tuner.data.options import RULES
from tuner.results import corrections, front
from tuner.results.goal import Goal
from tuner.results.point import Row, Trial


class Snapshot(NamedTuple):
    """The hypervolume of the finished trials' front, when one more had finished."""

    time: float
    hypervolume: float
    spent: float  # seconds of search, without the pauses of a resumed run
    reference: tuple[float, ...]  # which moves only when the front outgrows it


@dataclass(frozen=True)
class Result:
    """A search at one moment. It never changes, so other threads may read it."""

    goal: Goal
    trials: tuple[Trial, ...] = ()  # in the order in which they ended
    front: tuple[Row, ...] = ()  # best first, by the first objective
    baseline: Row | None = None
    history: tuple[Snapshot, ...] = ()
    reason: str = ""  # why it stopped; empty while it runs
    interrupted: bool = False
    running: tuple[Trial, ...] = ()  # with their points so far, which the front includes
    rules: int = RULES

    def rows(self) -> Iterator[Row]:
        for trial in sorted((*self.trials, *self.running), key=lambda trial: trial.number):
            yield from (Row(trial, point) for point in trial.points)

    def having(self, status: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == status]

    def nearest(self, count: int) -> list[Row]:
        """The points that come closest to meeting the constraints."""
        return sorted(self.rows(), key=lambda row: self.goal.violation(row.point.val))[:count]

    @property
    def reference(self) -> tuple[float, ...]:
        """The point from which this run's hypervolume is measured."""

        if self.rules == 1:
            baseline = self.baseline.point.val if self.baseline else {}
            return corrections.first_reference(self.goal, baseline)
        values = front.matrix(self.goal, (row.point for row in self.front))
        return tuple(self.goal.reference(values).tolist())

    def hypervolume(self, part: str = "val", reference: Sequence[float] = ()) -> float:
        """Of the front that validation chose. Points with no values on that part count for none."""

        points = [row.point for row in self.front]
        return front.hypervolume(self.goal, points, part, reference or self.reference)

    def history_from(self, reference: Sequence[float]) -> tuple[Snapshot, ...]:
        """`history`, with every hypervolume measured from that one point."""
        if all(snapshot.reference == tuple(reference) for snapshot in self.history):
            return self.history
        again = replace(self, trials=(), front=(), history=())
        for trial, snapshot in zip(self.trials, self.history, strict=False):
            again = again.with_finished(trial, snapshot.spent, tuple(reference))
        return again.history

    def with_baseline(self, trial: Trial) -> Result:
        point = trial.points[-1]
        return replace(self, baseline=Row(trial, point), goal=self.goal.anchored(point.val))

    def with_finished(
        self, trial: Trial, spent: float, reference: tuple[float, ...] = ()
    ) -> Result:
        after = replace(self, trials=(*self.trials, trial), front=self._front_with([trial]))
        ended = trial.started + trial.seconds
        if self.history and all(row.trial is not trial for row in after.front):
            snapshot = self.history[-1]._replace(time=ended, spent=spent)
        else:
            reference = reference or after.reference
            snapshot = Snapshot(ended, after.hypervolume("val", reference), spent, reference)
        return replace(after, history=(*self.history, snapshot))

    def with_running(self, trials: Sequence[Trial]) -> Result:
        return replace(self, running=tuple(trials), front=self._front_with(trials))

    def with_stopped(self, trials: Sequence[Trial]) -> Result:
        return replace(self, trials=(*self.trials, *trials), front=self._front_with(trials))

    def _front_with(self, trials: Sequence[Trial]) -> tuple[Row, ...]:

        return front.extended(self.goal, self.front, *trials)
