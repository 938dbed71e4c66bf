"""The points of one fitted scorer: which re-rankings are worth measuring, and their values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched

import numpy as np
from torch import Tensor

from tuner.evaluation.evaluator import PARTS, ByPart, Evaluator
from tuner.evaluation.task import Task
from tuner.results import front
from tuner.results.goal import Goal
from tuner.results.point import PLAIN, Exposure, Params, Point
from tuner.results.space import Space, between
from tuner.results.uncertainty import beyond_chance, encode
from tuner_metrics import bootstrap, pareto, parse_metric
from tuner_metrics.base import GROUP
from tuner_models.base import Context
from tuner_models.rerank.base import Reranker
from tuner_models.scorers import Scorer
from tuner_models.weighting import Weighting

POOR = 0.5  # of the best accuracy


class Evaluation:
    """Scores every user once. Each re-ranking after that works on short lists of candidates."""

    def __init__(
        self,
        scorer: Scorer,
        task: Task,
        ctx: Context,
        epoch: int,
        seconds: float,
        weighting: Params | None = None,
        sampled: bool = False,
    ) -> None:
        self.scorer, self.task, self.epoch, self.weighting = scorer, task, epoch, weighting or {}
        self._ctx, self._seconds, self._sampled = ctx, seconds, sampled
        self.evaluator = Evaluator.of(task.sample if sampled else task, ctx.device)
        self._predictions = self.evaluator.predictions(scorer) if task.predicts_ratings else {}
        self._draws: dict[str, dict[str, Tensor]] = {}
        sparsity = {} if scorer.sparsity is None else {"sparsity": scorer.sparsity}
        self._common = {
            part: errors | {"seconds": seconds} | sparsity
            for part, errors in self.evaluator.rate(self._predictions).items()
        }

    def weighted(self, settings: Params) -> "Evaluation":
        """The same fit, which must have no weighting yet, under this one."""
        if not settings:
            return self
        ctx = self.task.context(self._ctx)
        scorer = Weighting(**settings).apply(self.scorer, self.task.split.train, ctx)
        fit = scorer, self.task, ctx, self.epoch, self._seconds
        return Evaluation(*fit, settings, self._sampled)

    def on_sample(self) -> "Evaluation":
        """The same fit, measured on `Task.sample`."""
        fit = self.scorer, self.task, self._ctx, self.epoch, self._seconds
        return Evaluation(*fit, self.weighting, sampled=True)

    @cached_property
    def plain(self) -> Point:
        """The point without re-ranking."""
        return self.at([self.no_reranking], details=True)[0]

    @cached_property
    def candidates(self) -> ByPart:
        return self.evaluator.candidates(self.scorer)

    def at(self, rerankers: Sequence[Reranker], details: bool = False) -> list[Point]:
        task, common, facts = self.task, self._common, dict(self.scorer.facts)
        ranked = [Point(0, {}, {})] * len(rerankers)
        if task.needs_ranking:
            ranked = self.evaluator.rank(self.evaluator.lists(self.candidates, rerankers), details)
        rated = self._rated("val") if details else {}
        draws = {name: encode(each.numpy(force=True)) for name, each in rated.items()}
        names, plain = {space.model: space.name for space in task.rerankers}, self.no_reranking
        points = [
            Point(
                self.epoch,
                point.val | common["val"],
                point.test | common["test"],
                facts,
                PLAIN if each == plain else names[type(each)],
                each.model_dump(mode="json"),
                point.bounds,
                point.draws | draws,
                self.weighting,
            )
            for each, point in zip(rerankers, ranked, strict=True)
        ]
        task.check_plugins(point.val for point in points)
        for name in task.metrics if task.split.val.nnz else ():
            if not all(math.isfinite(point.val.get(name, math.nan)) for point in points):
                raise FloatingPointError(
                    f"{name} has no finite value on validation at epoch {self.epoch}"
                )
        return points

    def explore(self, most: int, goal: Goal | None, known: np.ndarray, seed: int) -> list[Point]:
        """Up to `most` points, the first without re-ranking. `known` is the front so far."""
        spaces = [space for space in self.task.rerankers if space.limit != 0]
        chosen = [self.no_reranking]
        measured = {self.no_reranking: self.plain} if "plain" in vars(self) else {}
        for index, space in enumerate(spaces if self.task.needs_ranking else ()):
            if room := len(range(index, most - 1, len(spaces))):
                chosen += space.model.explore(
                    _Sweep(self, space, room, seed, goal, known, measured)
                )
        return _measure(self, chosen, measured)

    def with_bounds(self, points: Sequence[Point], wanted: Sequence[int]) -> list[Point]:
        """The same points, with intervals on those whose index is `wanted`."""
        points = list(points)
        if len(wanted):
            rated = {
                f"{end}_{part}_{name}": float(value)
                for part in PARTS
                for name, drawn in self._rated(part).items()
                for end, value in bootstrap.interval(drawn[None]).items()
            }
            ranked: list[tuple[dict[str, float], Exposure]] = [({}, {})] * len(wanted)
            if self.task.needs_ranking:
                chosen = [self.task.reranker_of(points[index]) for index in wanted]
                ranked = self.evaluator.rank_bounds(self.evaluator.lists(self.candidates, chosen))
            for index, (bounds, exposure) in zip(wanted, ranked, strict=True):
                bounds = bounds | rated | points[index].bounds
                points[index] = replace(points[index], bounds=bounds, exposure=exposure)
        return points

    def per_user(self, point: Point) -> dict[str, np.ndarray]:
        """On test, each user's own values of the metrics asked for that have such."""
        if not self.task.needs_ranking:
            return {}
        _, lists = next(
            self.evaluator.lists(self.candidates, [self.task.reranker_of(point)], ["test"])
        )
        return self.evaluator.per_user(lists, "test")

    def _rated(self, part: str) -> dict[str, Tensor]:
        if part in self._predictions and part not in self._draws:
            self._draws[part] = self.evaluator.rate_draws(self._predictions[part], part)
        return self._draws.get(part, {})

    @cached_property
    def no_reranking(self) -> Reranker:
        return self.task.rerankers[0].build({})


def _measure(
    evaluation: Evaluation, rerankers: Sequence[Reranker], measured: dict[Reranker, Point]
) -> list[Point]:
    if new := [each for each in dict.fromkeys(rerankers) if each not in measured]:
        measured.update(zip(new, evaluation.at(new, details=True), strict=True))
    return [measured[each] for each in rerankers]


@dataclass
class _Sweep:
    """See `tuner_models.rerank.base.Sweep`."""

    evaluation: Evaluation
    space: Space
    room: int
    seed: int
    goal: Goal | None
    known: np.ndarray
    measured: dict[Reranker, Point]

    def __post_init__(self) -> None:
        self.base = self.space.build(self.space.defaults())
        self.candidates, self.ctx = (
            self.evaluation.candidates["val"],
            self.evaluation.evaluator.context,
        )
        specs = [s for s in map(parse_metric, self.evaluation.task.metrics) if s.task == "ranking"]
        aims = {
            "exposure": any(not spec.accuracy and not spec.grouped for spec in specs),
            "groups": any(not spec.accuracy and spec.grouped for spec in specs),
            "levelling": any(spec.name in ("umad", "worst_ndcg") for spec in specs),
            "front": self.goal is not None,
        }
        self.metrics = frozenset(spec.name for spec in specs)
        self.aims = frozenset(name for name, holds in aims.items() if holds)

    def sample(self) -> list[Reranker]:
        """A Latin hypercube, in rising order of the first setting."""
        rng, shares = np.random.default_rng(self.seed), (np.arange(self.room) + 0.5) / self.room
        draws: list[Params] = [{} for _ in shares]
        for key, domain in self.space.searched.items():
            for draw, share in zip(draws, shares.tolist(), strict=True):
                draw[key] = between(domain, share)
            shares = rng.permutation(shares)
        return list(dict.fromkeys(map(self.space.build, draws)))

    def gains(self, pairs: Sequence[tuple[Reranker, Reranker]]) -> np.ndarray:
        """What a gap could add is bounded by a point with the better value of its ends in every
        metric. So a fit far behind the front gets no more points, and a constraint is closed in on.
        """
        assert self.goal
        points = _measure(self.evaluation, [each for pair in pairs for each in pair], self.measured)
        goal = self.goal.seeing(self.measured.values())
        ends = front.matrix(goal, points).reshape(-1, 2, len(goal.objectives))
        ideals = np.where(goal.maximise, ends.max(axis=1), ends.min(axis=1))
        reachable = [
            all(
                min(goal.shortfall(each, point) for point in pair) <= 0 for each in goal.constraints
            )
            for pair in batched(points, 2)
        ]
        known = np.vstack([self.known, front.matrix(goal, goal.feasible(self.measured.values()))])
        reference = goal.reference(np.vstack([known, front.matrix(goal, self.measured.values())]))
        return pareto.gain(ideals, known, goal.maximise, reference) * reachable

    def lag(self, reranker: Reranker | None) -> float:
        goal, plain = self.goal, self.evaluation.no_reranking
        (point,) = _measure(self.evaluation, [reranker or plain], self.measured)
        if not goal or goal.accuracy not in goal.objectives:
            return 0.0
        own, at = front.matrix(goal, [point])[0] * goal.signs, goal.objectives.index(goal.accuracy)
        others = (each for each in goal.feasible(self.measured.values()) if each is not point)
        known = np.vstack([self.known, front.matrix(goal, others)]) * goal.signs
        ahead = known[np.delete(known >= own, at, axis=1).all(axis=1), at]
        if reranker is None and len(known) and own[at] < POOR * known[:, at].max():
            return math.inf  # random lists are at the front's far end, and worth no work
        return float((ahead.max() - own[at]) / (abs(own[at]) or 1)) if len(ahead) else 0.0

    def group_ndcg(self, rerankers: Sequence[Reranker]) -> dict[int, list[float]]:
        points = _measure(self.evaluation, rerankers, self.measured)
        names = (name for name in points[0].val if name.startswith(GROUP))
        return {int(n.removeprefix(GROUP)) - 1: [each.val[n] for each in points] for n in names}

    def group_gaps(self, rerankers: Sequence[Reranker]) -> tuple[list[float], list[float]]:
        points = _measure(self.evaluation, rerankers, self.measured)
        if not (self.goal and self.goal.discounts_chance):
            return [each.val["umad"] for each in points], [0.0] * len(points)
        floors = [each.bounds["noise_val_umad"] for each in points]
        return [beyond_chance(each, "umad") for each in points], floors
