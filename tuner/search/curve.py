"""The points of one fitted scorer: which re-rankings are worth measuring, and their values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from tuner.search import front
from tuner.search.point import Point, Reranking
from tuner_metrics import pareto, parse_metric
from tuner_metrics.base import GROUP
from tuner_models import rerank

if TYPE_CHECKING:
    from tuner.search.goal import Goal
    from tuner.search.task import Task
    from tuner_models.scorers import Scorer

COARSE = 9  # strengths that every evaluation measures, before any gap is filled
ROUND = 5  # gaps that are split at once
# Steps that spread pairs of numbers evenly over the unit square: powers of the plastic number.
EVEN_STEPS = np.array([0.7548776662, 0.5698402910])


class Curve:
    """Scores every user once. Each re-ranking after that costs a merge of short lists."""

    def __init__(self, scorer: Scorer, task: Task, device: str, epoch: int, seconds: float) -> None:
        self._task, self._epoch, self._evaluator = task, epoch, task.evaluator(device)
        self._predictions = self._evaluator.predictions(scorer) if task.rates else {}
        self.candidates = self._evaluator.candidates(scorer) if task.ranks else {}
        sparsity = {} if scorer.sparsity is None else {"sparsity": scorer.sparsity}
        self._common = {
            part: errors | {"seconds": seconds} | sparsity
            for part, errors in self._evaluator.rate(self._predictions).items()
        }
        self._facts = dict(scorer.facts)

    def at(self, rerankings: Sequence[Reranking], details: bool = False) -> list[Point]:
        task, common = self._task, self._common
        ranked = dict.fromkeys(common, [dict[str, float]()] * len(rerankings))
        if task.ranks:
            ranked = self._evaluator.rank(self.candidates, rerankings, details)
        points = [
            Point(self._epoch, each, val | common["val"], test | common["test"], self._facts, *rest)
            for (each, *rest), val, test in zip(rerankings, *ranked.values(), strict=True)
        ]
        task.check_plugins(point.val for point in points)
        for name in task.metrics if task.split.val.nnz else ():
            if not all(math.isfinite(point.val.get(name, math.nan)) for point in points):
                raise FloatingPointError(
                    f"{name} has no finite value on validation at epoch {self._epoch}"
                )
        return points

    def explore(
        self, most: int, goal: Goal | None, rivals: np.ndarray, seed: int, flat: bool
    ) -> list[Point]:
        """Up to `most` points, the first without re-ranking. `rivals` is the front so far."""

        def measure(rerankings: Iterable[Reranking]) -> list[Point]:
            chosen = [each._replace(flat=flat) for each in rerankings]
            return self.at(chosen, details=True) if chosen else []

        task = self._task
        specs = [spec for spec in map(parse_metric, task.metrics) if spec.task == "ranking"]
        exposure = any(not spec.accuracy and not spec.grouped for spec in specs)
        if all(spec.accuracy for spec in specs):
            most = 1  # nothing that was asked for would gain from a bonus
        if most == 1:
            return measure([Reranking()])
        count = min(most, COARSE) if goal else most
        points = measure(map(Reranking, rerank.sweep(self.candidates["val"], count, task.k, flat)))
        if goal is None:
            return points

        levelled = []
        if any(spec.name in ("umad", "worst_ndcg") for spec in specs):
            count = min(most // 2, most - len(points))
            levelled = level_groups(points, int(task.groups.max()) + 1, count, exposure, seed)
        while (room := most - len(points) - len(levelled)) > 0:
            if not (between := widest_gaps(points, goal, rivals, min(room, ROUND))):
                break
            points += measure(map(Reranking, between))
            points.sort(key=lambda point: point.strength)
        return points + measure(levelled)

    def with_bounds(self, points: Sequence[Point], wanted: Sequence[int]) -> list[Point]:
        """The same points, with intervals on those whose index is `wanted`."""
        points = list(points)
        if len(wanted):
            rated = self._evaluator.rate_bounds(self._predictions)
            ranked: list[dict[str, float]] = [{}] * len(wanted)
            if self._task.ranks:
                chosen = [points[index].reranking for index in wanted]
                ranked = self._evaluator.rank_bounds(self.candidates, chosen)
            for index, bounds in zip(wanted, ranked, strict=True):
                points[index] = replace(points[index], bounds=bounds | rated)
        return points


def widest_gaps(points: Sequence[Point], goal: Goal, rivals: np.ndarray, most: int) -> list[float]:
    """Strengths half-way between the neighbours whose gap could add most to the front.

    What a gap could add is bounded by a point with the better value of its ends in every metric.
    So a curve far behind the front gets no more points, and a constraint's edge is closed in on.
    """
    middles, ideals = [], []
    for weak, strong in pairwise(points):
        middle = rerank.typable((weak.strength + strong.strength) / 2)
        reachable = all(
            min(each.shortfall(weak.val), each.shortfall(strong.val)) <= 0
            for each in goal.constraints
        )
        if reachable and weak.strength < middle < strong.strength:
            ends = front.matrix(goal, (weak, strong))
            middles.append(middle)
            ideals.append(np.where(goal.maximise, ends.max(axis=0), ends.min(axis=0)))
    if not middles:
        return []
    known = np.vstack([rivals, front.matrix(goal, goal.feasible(points))])
    corner = goal.reference(np.vstack([known, front.matrix(goal, points)]))
    gains = pareto.gain(ideals, known, goal.maximise, corner)
    return [middles[gap] for gap in np.argsort(-gains, kind="stable")[:most] if gains[gap] > 0]


def level_groups(
    points: Sequence[Point], groups: int, count: int, exposure: bool, seed: int
) -> list[Reranking]:
    """Strengths by group that bring the best-served groups' nDCG down to a common ceiling.

    A group's nDCG depends on its own strength alone, so `points`, at rising common strengths, give
    every group's curve. The ceiling varies, and with `exposure` so does the strength that all get.
    """
    strengths = np.array([point.strength for point in points])
    curves = {
        group: np.minimum.accumulate([point.val[name] for point in points])
        for group in range(groups)
        if (name := f"{GROUP}{group + 1}") in points[0].val
    }
    if not curves or len(points) < 2:
        return []
    found = []
    start = np.random.default_rng(seed).random(2)
    for across, down in (start + EVEN_STEPS * np.arange(count)[:, None]) % 1:
        # A share of the draws lands on each edge: no common bonus, and a full levelling.
        place = max(0, 1.1 * across - 0.1) * (len(points) - 2) * exposure
        common = float(np.interp(place, range(len(points)), strengths))
        served = [np.interp(common, strengths, curve) for curve in curves.values()]
        ceiling = max(served) - min(1, 1.3 * down) * np.ptp(served)
        own = [
            max(common, np.interp(-ceiling, -curves[group], strengths))
            if group in curves and np.interp(common, strengths, curves[group]) > ceiling
            else common
            for group in range(groups)
        ]
        if max(own) > common:
            found.append(Reranking(rerank.typable(common), tuple(map(rerank.typable, own))))
    return list(dict.fromkeys(found))
