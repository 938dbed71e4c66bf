"""Asynchronous successive halving for several objectives.

Rungs lie at doublings of estimated work, not of epochs, so trainings of any size and model are
compared at equal cost. A trial goes on while it is in the best third of those at its rung.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuner.evaluation.task import FIRST_EVALUATION
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.search.strategy import cost
from tuner.search.strategy.stopping import may_reach
from tuner_metrics import pareto
from tuner_models.base import Model, Shape

KEPT = 1 / 3
COMPARED = 48  # the latest trials at a rung, which bounds the cost of a decision
FIRST_GRACE = 3  # the grace period of a model's first trial, in rungs


class Standing(NamedTuple):
    """What a trial has reached."""

    values: np.ndarray  # of its own front of feasible points, [points, objectives]
    violation: float  # of its point nearest to feasible


class Halving:
    def __init__(self, shape: Shape, by_model: bool = False) -> None:
        """`by_model` compares a trial only with those of its own model."""
        self._shape, self._by_model = shape, by_model
        self._rungs: dict[tuple[int, object], dict[int, Standing]] = {}
        self._grace: dict[int, int] = {}
        self._models: set[type[Model]] = set()

    def admit(self, number: int, model: Model, most: int) -> tuple[int, ...]:
        """Enter a trial, and give the epochs at which to evaluate it: at most `most` of them."""
        if number not in self._grace:
            first = type(model) not in self._models
            self._grace[number] = max(grace_period(len(self._grace) + 1), FIRST_GRACE * first)
            self._models.add(type(model))
        last, epoch = model.last_epoch, model.effort(self._shape)
        # Soon enough to catch an early peak, and once training has cost more than evaluating does.
        worthwhile = 2 * cost.of_evaluation(self._shape) / epoch
        if cost.is_evaluated_once(model, self._shape):
            return (last,)
        earliest = max(1, min(worthwhile, last * FIRST_EVALUATION))
        rungs = range(
            round(math.log2(earliest * epoch)), math.ceil(math.log2(max(last, 1) * epoch))
        )
        due = {max(1, round(2**rung / epoch)) for rung in rungs}
        return (*sorted(each for each in due if each < 0.85 * last), last)[-most:]

    def goes_on(
        self,
        goal: Goal,
        number: int,
        model: Model,
        points: Sequence[Point],
        known: np.ndarray,
    ) -> bool:
        """Record all of a trial's points so far, the latest last, and judge it at their rung.

        It must also have a chance of extending the front `known`.
        """
        rung = round(math.log2(max(points[-1].epoch, 1) * model.effort(self._shape)))
        entries = self._rungs.setdefault((rung, self._by_model and type(model)), {})
        entries.pop(number, None)
        while len(entries) >= COMPARED:
            del entries[next(iter(entries))]
        entries[number] = standing(goal, points)
        beyond_grace = len({point.epoch for point in points}) - self._grace[number]
        if beyond_grace > 0 and not last_survives(list(entries.values()), goal):
            return False
        return beyond_grace < 0 or may_reach(goal, known, points, model.last_epoch)


def grace_period(ordinal: int) -> int:
    """The rungs at which a trial cannot be stopped, so that slow learners get a chance.

    Every 4th trial gets 2, and so 4 times the work; every 16th gets 4; and so on.
    """
    return 0 if ordinal % 4 else 2 + grace_period(ordinal // 4)


def standing(goal: Goal, points: Sequence[Point]) -> Standing:
    values, _ = front.joined(goal, front.matrix(goal, ()), points)
    return Standing(values, min(map(goal.violation, points)))


def last_survives(standings: Sequence[Standing], goal: Goal) -> bool:
    """Whether the last trial is alone in being best on some objective, or among the best.

    Trials are ordered by violation, then by how dominated their best point is among all their
    points, then by the hypervolume of their own, which rewards spread.
    """
    own, places, maximise = standings[-1], math.ceil(KEPT * len(standings)), goal.maximise
    if own.violation:
        return sum(other.violation < own.violation for other in standings) < places
    fronts = [each.values for each in standings if not each.violation]
    pooled, sizes = np.vstack(fronts), [len(values) for values in fronts]
    starts = np.cumsum(sizes) - sizes
    best = np.maximum.reduceat(pooled * goal.signs, starts)
    if (best[-1] > best[:-1]).all(axis=0).any():
        return True
    depths = np.minimum.reduceat(pareto.rank(pooled, maximise), starts)
    corner = goal.reference(pooled)
    # As shares of the whole, and rounded, so that an objective's units cannot break a tie.
    whole = pareto.hypervolume(pooled, maximise, corner) or 1
    volumes = [round(pareto.hypervolume(values, maximise, corner) / whole, 9) for values in fronts]
    keys = [(depth, -volume) for depth, volume in zip(depths, volumes, strict=True)]
    return sum(key < keys[-1] for key in keys) < places
