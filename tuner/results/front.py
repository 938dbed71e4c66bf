"""The front on validation, and which of a trial's many points the sampler is told."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from tuner.results.goal import Goal
from tuner.results.point import Point, Row, Trial
from tuner_metrics import pareto


def matrix(goal: Goal, points: Iterable[Point], part: str = "val") -> np.ndarray:
    """[points, objectives], with NaN where a point lacks one."""
    rows = [[getattr(p, part).get(name, np.nan) for name in goal.objectives] for p in points]
    return np.array(rows, dtype=float).reshape(-1, len(goal.objectives))


def hypervolume(
    goal: Goal, points: Iterable[Point], part: str, reference: Sequence[float]
) -> float:
    values = matrix(goal, points, part)
    return pareto.hypervolume(values[np.isfinite(values).all(axis=1)], goal.maximise, reference)


def joined(goal: Goal, known: np.ndarray, points: Sequence[Point]) -> tuple[np.ndarray, list[int]]:
    """The values on the front of `known` and `points`, and the indices of the points on it."""
    feasible = [index for index, point in enumerate(points) if not goal.violation(point.val)]
    values = np.vstack([known, matrix(goal, (points[index] for index in feasible))])
    kept = pareto.front(values, goal.maximise)
    return values[kept], list(compress(feasible, kept[len(known) :]))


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


def point_to_observe(goal: Goal, front: Sequence[Row], points: Sequence[Point]) -> Point:
    """The feasible point that adds most hypervolume, else the least dominated.

    With no feasible point, it is the one that comes nearest.
    """
    feasible = goal.feasible(points)
    if not feasible:
        return min(points, key=lambda point: goal.violation(point.val))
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
