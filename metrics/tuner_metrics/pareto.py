"""Fronts and hypervolume. `values` is [points, objectives], with a direction for each objective."""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import ArrayLike

MARGIN = 1.1  # so that the worst point of a front still adds to its hypervolume


def front(values: ArrayLike, maximise: Sequence[bool], *, keep_ties: bool = False) -> np.ndarray:
    """Which points no other dominates. Of equal points only the first, unless `keep_ties`."""
    costs = _costs(values, maximise)
    on_front = moocore.is_nondominated(costs, keep_weakly=True)
    if keep_ties:
        return on_front
    places = np.flatnonzero(on_front)
    firsts = np.unique(costs[places], axis=0, return_index=True)[1]
    return np.isin(np.arange(len(costs)), places[firsts])


def rank(values: ArrayLike, maximise: Sequence[bool]) -> np.ndarray:
    """How many fronts must be removed before each point is on the front."""
    costs = _costs(values, maximise)
    return moocore.pareto_rank(costs) if len(costs) else np.zeros(0, dtype=int)


def hypervolume(values: ArrayLike, maximise: Sequence[bool], reference: ArrayLike) -> float:
    """The volume that the points dominate and that is better than `reference` throughout."""
    return _volume(_costs(values, maximise), _costs(reference, maximise)[0])


def gain(
    candidates: ArrayLike, values: ArrayLike, maximise: Sequence[bool], reference: ArrayLike
) -> np.ndarray:
    """The hypervolume that each candidate alone would add to `values`."""
    costs, corner = _costs(values, maximise), _costs(reference, maximise)[0]
    costs = costs[moocore.is_nondominated(costs)]

    def added(point: np.ndarray) -> float:
        if (point >= corner).any() or (costs <= point).all(axis=1).any():
            return 0.0
        # The point's own box, less the part of it that the others already cover.
        return max(0.0, np.prod(corner - point) - _volume(np.maximum(costs, point), corner))

    return np.array([added(point) for point in _costs(candidates, maximise)], dtype=float)


def reference(
    values: ArrayLike, maximise: Sequence[bool], scales: ArrayLike | None = None
) -> np.ndarray:
    """A reference point that every one of `values` is clearly better than.

    It is 0 where no value is worse than that, as for nDCG. Elsewhere it starts at the objective's
    scale and doubles as often as needed, so that similar fronts share it. Without a scale it is
    twice the worst value.
    """
    worst = _costs(values, maximise).max(axis=0, initial=0.0)
    start = np.zeros(len(worst)) if scales is None else _costs(scales, maximise)[0]
    start = np.where(start > 0, start, 2 * worst)
    doublings = np.ceil(np.log2(np.maximum(1, MARGIN * worst / np.where(start > 0, start, 1))))
    found = start * 2**doublings
    # An objective that is 0 throughout still needs a width.
    found[(found == 0) & (_costs(values, maximise).min(axis=0, initial=0.0) == 0)] = 1
    return np.where(maximise, -found, found) + 0.0


def _costs(values: ArrayLike, maximise: Sequence[bool]) -> np.ndarray:
    """The same points with every objective minimised."""
    points = np.asarray(values, dtype=float).reshape(-1, len(maximise))
    if not np.isfinite(points).all():
        raise ValueError("Fronts and hypervolumes need finite values.")
    return np.where(maximise, -points, points)


def _volume(costs: np.ndarray, corner: np.ndarray) -> float:
    return float(moocore.hypervolume(costs, corner)) if len(costs) else 0.0
