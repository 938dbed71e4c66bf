"""Choosing how much time, counts and ratings count, on one fit."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tuner.errors import InputError
from tuner.results.goal import Goal
from tuner.results.point import Params, Point
from tuner.results.space import Space
from tuner.results.uncertainty import deviations
from tuner_models.weighting import Weighting

if TYPE_CHECKING:
    from tuner.evaluation.sweep import Evaluation
    from tuner.evaluation.task import Task

FIRST_MOVES, MOVES = 24, 4  # settings to try on a model's first fit, and on its later ones
NEAR, FAR = 0.9, 0.5  # of the best accuracy, below which a fit is not worth further settings
SIGNIFICANT = 2  # standard errors by which a weighting must beat none, or a blend its best member


class Leader(NamedTuple):
    """What a trial knows of those before it."""

    accuracy: float = -math.inf  # the best so far
    weighting: Params | None = None  # of its own model's best point, or else of the best point
    own: float | None = None  # the best accuracy of its own model, if that has had a trial


def suited(space: Space, task: Task) -> Space:
    """Only the settings that the data has something for. In a random split, time would leak."""
    split, ranks = task.split, not task.predicts_ratings
    timed = ranks and split.times is not None, "a ranking metric and a split by time (--split-by)"
    weights = ranks and split.weights is not None and split.weights.min() < split.weights.max()
    ratings = ranks and split.train.data.min() < split.train.data.max()
    usable = {
        "trend_power": timed,
        "history_decay": timed,
        "weight_power": (weights, "a ranking metric, and repeated events or --weight"),
        "rating_power": (ratings, "a ranking metric and ratings"),
    }
    searched, whole = dict(space.searched), Weighting.space()
    for switch, (has, needs) in usable.items():
        for key in () if has else (switch, *Weighting.switches[switch]):
            if space.fixed.get(key) or searched.pop(key, whole[key]) != whole[key]:
                raise InputError(f"--set {key} needs {needs}. Leave it out.")
    return replace(space, searched=searched).gridded()


def choose(fit: Evaluation, goal: Goal, leader: Leader, seed: int) -> Evaluation:
    return confirmed(goal, *search(fit, goal, leader, seed))


def confirmed(goal: Goal, best: Evaluation, plain: Evaluation) -> Evaluation:
    return best if best is plain or surely_better(goal, best.plain, plain.plain) else plain


def search(fit: Evaluation, goal: Goal, leader: Leader, seed: int) -> tuple[Evaluation, Evaluation]:
    """The fit under its best settings, and under the default ones.

    It is a local search for accuracy, which each trial continues from where the best one ended.
    """
    space, rng = fit.task.weighting, random.Random(seed)
    usable = [key for key in space.searched if fit.scorer.filters_history or "trend" in key]

    def tried(params: Params) -> Evaluation:
        return fit.weighted(space.build(params).in_effect)

    def accuracy(each: Evaluation) -> float:
        return goal.accuracy_of(each.plain)

    best = plain = tried(at := space.defaults())
    if not usable:
        return plain, plain
    inherited = {key: x for key, x in (leader.weighting or {}).items() if key in usable}
    if inherited and accuracy(other := tried(at | inherited)) > accuracy(best):
        best, at = other, at | inherited
    # Time may lift a model from far behind. If nothing has helped, only a first fit tries.
    first = leader.own is None
    untried = first and "trend_power" in usable
    bar = leader.accuracy * (FAR if untried else NEAR if inherited else 1)
    moves = FIRST_MOVES if first else MOVES if inherited or "trend_power" in usable else 0
    moves *= accuracy(best) >= bar
    seen, neighbours = [best.weighting], _neighbours(space, usable, at, rng)
    while len(seen) <= moves and (params := next(neighbours, None)):
        if (settings := space.build(params).in_effect) not in seen:
            seen.append(settings)
            if accuracy(other := fit.weighted(settings)) > accuracy(best):
                best, neighbours = other, _neighbours(space, usable, params, rng)
    return best, plain


def _neighbours(space: Space, keys: list[str], at: Params, rng: random.Random) -> Iterator[Params]:
    """One step along each setting. One that is switched on also starts from other half-lives."""
    levels = space.describe()["searched"]
    steps = [(key, step) for key in keys for step in (1, -1)]
    for key, step in rng.sample(steps, len(steps)):
        if 0 <= (place := levels[key].index(at[key]) + step) < len(levels[key]):
            yield at | {key: levels[key][place]}
    for switch in filter(lambda key: not at[key], keys):
        for key in filter(keys.__contains__, Weighting.switches.get(switch, ())):
            on = {switch: levels[switch][len(levels[switch]) // 2]}
            yield from (at | on | {key: x} for x in rng.sample(levels[key], len(levels[key]))[:2])


def surely_better(goal: Goal, point: Point, other: Point) -> bool:
    error = (deviations(point, goal.accuracy) - deviations(other, goal.accuracy)).std(ddof=1)
    return goal.accuracy_of(point) - goal.accuracy_of(other) > SIGNIFICANT * error
