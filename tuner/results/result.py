"""What a search has found: its trials, their points, and the front."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tuner.data.options import RULES
from tuner.results import corrections, front
from tuner.results.goal import BEST, Goal
from tuner.results.point import Row, Trial
from tuner.results.uncertainty import beyond_chance

# Test values by trial and point, whose numbers are text as JSON needs.
Refits = dict[str, dict[str, dict[str, float]]]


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
    systems: tuple[Row, ...] = ()  # further baselines
    undominated: tuple[Row, ...] = ()  # the front, and points that only chance sets apart from it

    @property
    def baselines(self) -> list[Row]:
        return [self.baseline, *self.systems] if self.baseline else []

    @property
    def most_accurate(self) -> Row | None:
        """Of all points, feasible or not."""
        return max(self.rows(), key=lambda row: self.goal.accuracy_of(row.point), default=None)

    @property
    def references(self) -> dict[str, Row]:
        """The points that others are measured against, by the name that a constraint gives them."""
        best = {BEST: row} if (row := self.most_accurate) else {}
        return best | {row.trial.model: row for row in self.baselines}

    @property
    def shows_no_gap(self) -> bool:
        """Whether UMAD was measured against chance, and no point of the front has one beyond it.

        A gap may open only as lists gain exposure, so the most accurate point does not settle it.
        """
        points = [row.point for row in filter(None, [self.most_accurate, *self.front])]
        return bool(points) and all(
            "noise_val_umad" in point.bounds and not beyond_chance(point, "umad")
            for point in points
        )

    def rows(self) -> Iterator[Row]:
        for trial in sorted((*self.trials, *self.running), key=lambda trial: trial.number):
            yield from (Row(trial, point) for point in trial.points)

    def having(self, status: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == status]

    def nearest(self, count: int) -> list[Row]:
        """The points that come closest to meeting the constraints."""
        return sorted(self.rows(), key=lambda row: self.goal.violation(row.point))[:count]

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
        again = replace(self, trials=(), front=(), undominated=(), history=())
        for trial, snapshot in zip(self.trials, self.history, strict=False):
            again = again.with_finished(trial, snapshot.spent, tuple(reference))
        return again.history

    def with_baselines(self, trials: Sequence[Trial]) -> Result:
        first, *others = rows = [Row(trial, trial.points[-1]) for trial in trials]
        goal = self.goal.anchored({row.trial.model: row.point for row in rows})
        return replace(self, baseline=first, systems=tuple(others), goal=goal)

    def with_finished(
        self, trial: Trial, spent: float, reference: tuple[float, ...] = ()
    ) -> Result:
        after = self.with_stopped([trial])
        ended = trial.started + trial.seconds
        if self.history and after.front is self.front:
            snapshot = self.history[-1]._replace(time=ended, spent=spent)
        else:
            reference = reference or after.reference
            snapshot = Snapshot(ended, after.hypervolume("val", reference), spent, reference)
        return replace(after, history=(*self.history, snapshot))

    def with_running(self, trials: Sequence[Trial]) -> Result:
        return replace(self, running=tuple(trials))._including(trials)

    def with_stopped(self, trials: Sequence[Trial]) -> Result:
        return replace(self, trials=(*self.trials, *trials))._including(trials)

    def with_refits(self, refits: Refits) -> Result:
        """The same, with `Point.refit` set."""

        @cache
        def again(trial: Trial) -> Trial:
            if not (own := refits.get(str(trial.number))):
                return trial
            points = (replace(p, refit=own.get(str(at), {})) for at, p in enumerate(trial.points))
            return replace(trial, points=tuple(points))

        def rows(old: Iterable[Row]) -> tuple[Row, ...]:
            return tuple(Row(new := again(x.trial), new.points[x.place or 0]) for x in old)

        baselines = rows(self.baselines)
        return replace(
            self,
            trials=tuple(map(again, self.trials)),
            front=rows(self.front),
            undominated=rows(self.undominated),
            baseline=next(iter(baselines), None),
            systems=baselines[1:],
        )

    def _including(self, new: Sequence[Trial]) -> Result:
        goal = self.goal.seeing(point for trial in new for point in trial.points)
        if goal is self.goal:
            found = front.extended(goal, self.undominated, *new)
            if all(row.trial not in new for row in found):
                return self
        else:
            found = front.extended(goal, (), *self.trials, *self.running)
        return replace(self, goal=goal, undominated=found, front=front.significant(goal, found))
