"""The front on validation, and which of a trial's many points the sampler is told."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from tuner.results.goal import Goal
from tuner.results.point import Point, Row, Trial
from tuner.results.uncertainty import beyond_chance, deviations
from tuner_metrics import pareto, parse_metric

SIGNIFICANT = 3  # standard errors of a paired difference, as a search compares many pairs
NEGLIGIBLE = 0.002  # of the hypervolume


def matrix(goal: Goal, points: Iterable[Point], part: str = "val") -> np.ndarray:
    """[points, objectives] as they are compared, with NaN where a point lacks one."""
    if goal.discounts_chance and goal.compares_groups:
        rows = [[beyond_chance(p, name, part) for name in goal.objectives] for p in points]
    else:
        rows = [[getattr(p, part).get(name, np.nan) for name in goal.objectives] for p in points]
    return np.array(rows, dtype=float).reshape(-1, len(goal.objectives))


def hypervolume(
    goal: Goal, points: Iterable[Point], part: str, reference: Sequence[float]
) -> float:
    values = matrix(goal, points, part)
    return pareto.hypervolume(values[np.isfinite(values).all(axis=1)], goal.maximise, reference)


def joined(goal: Goal, known: np.ndarray, points: Sequence[Point]) -> tuple[np.ndarray, list[int]]:
    """The values on the front of `known` and `points`, and the indices of the points on it."""
    feasible = [index for index, point in enumerate(points) if not goal.violation(point)]
    values = np.vstack([known, matrix(goal, (points[index] for index in feasible))])
    kept = pareto.front(values, goal.maximise)
    return values[kept], list(compress(feasible, kept[len(known) :]))


def would_extend(goal: Goal, known: np.ndarray, points: Sequence[Point], factor: float) -> bool:
    """Whether the points might add to the front `known`, with their accuracy times `factor`."""
    own, _ = joined(goal, known[:0], points)
    scaled = [parse_metric(name).accuracy for name in goal.objectives]
    # More accuracy may also make further points feasible.
    bounded = any(parse_metric(each.measured).held_out for each in goal.constraints)
    if bounded or not (any(scaled) and len(own) and len(known)):
        return True
    own[:, scaled] *= factor
    both = np.vstack([known, own])
    old, new = (pareto.hypervolume(x, goal.maximise, goal.reference(both)) for x in (known, both))
    return new > (1 + NEGLIGIBLE) * old


def thinned(goal: Goal, earlier: Sequence[Point], new: Sequence[Point]) -> tuple[Point, ...]:
    """An epoch's points, less the re-ranked ones that the training's `earlier` points dominate.

    With constraints all stay, as a dominated point may be the feasible one.
    """
    if goal.constraints or goal.unsettled or not (earlier and new):
        return tuple(new)
    kept = pareto.front(matrix(goal, [*earlier, *new]), goal.maximise)[len(earlier) :]
    return tuple(x for x, keep in zip(new, kept, strict=True) if keep or not x.reranked)


def extended(goal: Goal, front: Sequence[Row], *trials: Trial) -> tuple[Row, ...]:
    """The front once `trials` are known. Of equal points, the earlier stays."""
    new = [Row(trial, point) for trial in trials for point in goal.feasible(trial.points)]
    if not new:
        return tuple(front)
    rows = [*front, *new]
    values = matrix(goal, (row.point for row in rows))
    kept = np.flatnonzero(pareto.front(values, goal.maximise))
    return tuple(
        rows[at] for at in kept[np.argsort(-goal.signs[0] * values[kept, 0], kind="stable")]
    )


def significant(goal: Goal, undominated: Sequence[Row]) -> tuple[Row, ...]:
    """Without the points that escape being dominated only by a difference within chance.

    Accuracy comes first, so this concerns the other objectives that are measured on held-out pairs.
    """
    names = goal.objectives
    noisy = np.array([parse_metric(x).held_out and x != goal.accuracy for x in names])
    if not (goal.discounts_chance and noisy.any() and undominated):
        return tuple(undominated)
    points = [row.point for row in undominated]
    merit = matrix(goal, points) * goal.signs
    sure, doubtful = merit[:, ~noisy], merit[:, noisy]
    draws = np.array([[deviations(p, x) for x in compress(names, noisy)] for p in points])
    kept = np.zeros(len(points), bool)
    for at in np.lexsort((-doubtful.sum(1), *-sure.T)):
        better = np.flatnonzero(kept & (sure >= sure[at]).all(1))
        errors = (draws[better] - draws[at]).std(2, ddof=1)
        kept[at] = (doubtful[at] - doubtful[better] > SIGNIFICANT * errors).any(1).all()
    return tuple(compress(undominated, kept))


def point_to_observe(goal: Goal, front: Sequence[Row], points: Sequence[Point]) -> Point:
    """The feasible point that adds most hypervolume, else the least dominated.

    With no feasible point, it is the one that comes nearest.
    """
    feasible = goal.feasible(points)
    if not feasible:
        return min(points, key=goal.violation)
    new, old = matrix(goal, feasible), matrix(goal, (row.point for row in front))
    both = np.vstack([new, old])
    gain = pareto.gain(new, old, goal.maximise, goal.reference(both))
    if gain.max() > 0:
        return feasible[gain.argmax()]
    # Scaled to what has been seen, so that no objective's units matter.
    span = np.ptp(both, axis=0)
    scale = goal.signs / np.where(span > 0, span, 1)
    new, old = new * scale, old * scale
    # How much a point would have to gain on every objective for nothing to dominate it.
    behind = (old[None] - new[:, None]).min(axis=2).max(axis=1, initial=-np.inf)
    return feasible[np.lexsort((-new.sum(axis=1), behind))[0]]
