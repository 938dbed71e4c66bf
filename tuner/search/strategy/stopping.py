"""When further work is unlikely to move the front: that of one training, or of the whole search."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import Point
from tuner.results.result import Snapshot

STALLED = 0.005  # of the hypervolume, as all that the latter half of a search has added
FEWEST_TRIALS, EARLIEST = 20, 1 / 3  # in that half; as a share of the time budget


def may_reach(goal: Goal, known: np.ndarray, points: Sequence[Point], last_epoch: int) -> bool:
    """Whether a training could still extend the front `known`, were its curve to go on as it has.

    Its epochs double between evaluations. Only a curve whose gains are shrinking is extrapolated.
    """
    curve = [goal.accuracy_of(point) for point in points if not point.reranked]
    if len(curve) < 3:
        return True
    *_, earlier, latest = gains = np.diff(curve[-4:])
    if not (earlier > 0 and (np.diff(gains) < 0).all() and max(curve) != 0):
        return True
    gain = max(latest, earlier / 4)  # a flat step may be noise
    decay, doublings = max(0.5, gain / earlier), math.ceil(math.log2(last_epoch / points[-1].epoch))
    more = sum(gain * decay**step for step in range(1, doublings + 1))
    return front.would_extend(goal, known, points, 1 + more / max(curve))


def has_stalled(history: Sequence[Snapshot], budget: float) -> bool:
    if not history or (last := history[-1]).spent < EARLIEST * budget:
        return False
    half = bisect_right(history, last.spent / 2, key=lambda each: each.spent) - 1
    return (
        0 <= half < len(history) - FEWEST_TRIALS
        and history[half].reference == last.reference
        and 0 < last.hypervolume <= (1 + STALLED) * history[half].hypervolume
    )
