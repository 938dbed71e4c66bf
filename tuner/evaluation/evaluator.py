"""From a scorer to metric values on validation and test, on the trial's device."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from tuner.evaluation.candidates import find_candidates
from tuner.evaluation.task import SLOTS_AT_ONCE, Task
from tuner_metrics import METRICS, bootstrap, rating
from tuner_metrics.population import item_degrees, pair_rows
from tuner_metrics.ranking import RankingEvaluator
from tuner_models import ops
from tuner_models.rerank.base import RankedLists, RerankContext, Reranker
from tuner_models.scorers import Scorer

Values = dict[str, float]
ByPart = dict[str, ops.Candidates]
PARTS = ("val", "test")


class Evaluator:
    def __init__(self, task: Task, device: str) -> None:
        self._task, self._device, split = task, device, task.split
        self._truth = {"val": split.val, "test": split.test}
        self._masks, self._ranking = cache(self._masks_of), cache(self._ranking_of)

    @classmethod
    def of(cls, task: Task, device: str) -> "Evaluator":
        """Kept for this thread's later trials. Threads share none, as each has its own stream."""
        key = device, threading.get_ident()
        if key not in task.evaluators:
            task.evaluators[key] = cls(task, device)
        return task.evaluators[key]

    def candidates(self, scorer: Scorer, parts: Sequence[str] = PARTS) -> ByPart:
        """Each part's candidates, from one pass over the scores. The last part masks most."""
        found = find_candidates(scorer, self._ranker, self._masks(parts[-1]))
        if found[0].scores.isposinf().any() or found[0].scores.isneginf().all():
            raise FloatingPointError("the model's scores are not finite: its training diverged")
        return {part: found[len(self._masks(part)) - 1] for part in parts}

    def lists(
        self, candidates: ByPart, rerankers: Sequence[Reranker]
    ) -> Iterator[tuple[str, RankedLists]]:
        """Each part's lists, for as many re-rankers at a time as memory allows."""
        step = max(1, SLOTS_AT_ONCE // candidates["val"].items[:, 0].numel())
        for _, alike in groupby(rerankers, type):
            for some in batched(alike, step):
                fitted = [(each, each.fit(candidates["val"], self.context)) for each in some]
                last = None
                for part, own in candidates.items():
                    if own is not last:
                        last, lists = own, some[0].lists(fitted, own, self.context)
                    yield part, lists

    def rank(
        self, candidates: ByPart, rerankers: Sequence[Reranker], details: bool = False
    ) -> dict[str, list[Values]]:
        """For each part, the ranking metrics under each re-ranker."""
        results: dict[str, list[Values]] = {part: [] for part in candidates}
        for part, lists in self.lists(candidates, rerankers):
            results[part] += self.measure(*lists, part, details)
        return results

    def rank_bounds(self, candidates: ByPart, rerankers: Sequence[Reranker]) -> list[Values]:
        """Under each re-ranker, the intervals and noise floors of the metrics asked for."""
        found: dict[str, list[Values]] = {part: [] for part in PARTS}
        for part, lists in self.lists(candidates, rerankers):
            bounds = self._ranking(part).bounds(*lists, self._task.metrics)
            named = {key.replace("_", f"_{part}_", 1): values for key, values in bounds.items()}
            found[part] += _rows(named, len(lists[0]))
        return [val | test for val, test in zip(*found.values(), strict=True)]

    def measure(
        self, items: Tensor, scores: Tensor, part: str, details: bool = False
    ) -> list[Values]:
        """Every ranking metric that the part allows, for each of [sets, users, length] lists."""
        ranking = self._ranking(part)
        asked = [str(spec) for spec in self._task.specs if ranking.allows(spec)]
        names = list(dict.fromkeys([*ranking.names, *asked]))
        return _rows(ranking.measure(items, scores, names, details) if names else {}, len(items))

    def exposure(self, items: Tensor, scores: Tensor, names: Sequence[str]) -> Values:
        """Metrics that need no labels, over every user's list. Train stands in for the truth."""
        return _rows(self._ranking("train").measure(items, scores, names), 1)[0]

    def predictions(self, scorer: Scorer) -> dict[str, Tensor]:
        """For each part that has any, its ratings as predicted, clipped to the range of train."""
        train = self._task.split.train
        users, items, _, guesses = map(torch.cat, zip(*self._held_ratings.values(), strict=True))
        known = (items < train.shape[1]).nonzero()[:, 0]
        known = known[users[known].argsort(stable=True)]
        guesses[known] = scorer.predict(users[known], items[known], train.shape)
        parts = guesses.split([truth.nnz for truth in self._truth.values()])
        # Clipping would turn an infinite prediction into a score.
        return {
            part: guess.clamp(train.data.min(), train.data.max()).where(guess.isfinite(), np.nan)
            for part, guess in zip(self._truth, parts, strict=True)
            if len(guess)
        }

    def rate(self, predictions: dict[str, Tensor]) -> dict[str, Values]:
        """For each part, the errors of predicted ratings."""
        names = [name for name, metric in METRICS.items() if metric.task == "rating"]
        names += [str(s) for s in self._task.specs if s.task == "rating" and s.metric.formula]
        results: dict[str, Values] = {part: {} for part in PARTS}
        for part, predicted in predictions.items():
            errors = rating.measure(predicted, self._held_ratings[part][2], names)
            results[part] = {name: float(value) for name, value in errors.items()}
        return results

    def rate_bounds(self, predictions: dict[str, Tensor]) -> Values:
        """The intervals of the rating errors asked for."""
        found: Values = {}
        for part, predicted in predictions.items():
            users, _, actual, _ = self._held_ratings[part]
            for spec in self._task.specs:
                if spec.task == "rating":
                    drawn = bootstrap.resampled_errors(spec, predicted - actual, users)
                    ends = bootstrap.interval(drawn[None]).items()
                    found |= {f"{end}_{part}_{spec}": float(value) for end, value in ends}
        return found

    @cached_property
    def context(self) -> RerankContext:
        task, split = self._task, self._task.split
        arrays = np.append(item_degrees(split.train), 0.0), np.append(task.tail, 0), task.groups
        degree, tail, groups = (torch.tensor(each, device=self._device) for each in arrays)
        return RerankContext(task.k, task.length, degree, tail, groups, split.users, split.items)

    @cached_property
    def _ranker(self) -> ops.Ranker:
        return ops.Ranker(self._task.tail, self._task.depth, self._device)

    def _masks_of(self, part: str) -> list[ops.Sparse]:
        masks = self._task.split.masks(part)
        known = self._masks("val") if part != "val" else []  # so that train is copied once
        return known + [ops.Sparse.from_scipy(mask, self._device) for mask in masks[len(known) :]]

    def _ranking_of(self, part: str) -> RankingEvaluator:
        task = self._task
        masks_val = part == "test" and len(self._masks(part)) > 1
        return RankingEvaluator(
            task.split.train,
            task.split.train if part == "train" else task.relevant(part),
            tail=task.tail,
            groups=task.groups,
            protocol=task.protocol,
            k=task.k,
            masked=task.split.val if masks_val else None,
            device=self._device,
        )

    @cached_property
    def _held_ratings(self) -> dict[str, list[Tensor]]:
        """Users, items, ratings, and the guess for an item unseen in train: the user's mean."""
        train = self._task.split.train
        means = (train.sum(1) / np.maximum(np.diff(train.indptr), 1)).astype(np.float32)
        held = {}
        for part, truth in self._truth.items():
            users = pair_rows(truth)
            arrays = users, truth.indices, truth.data, means[users]
            held[part] = [torch.tensor(array, device=self._device) for array in arrays]
        return held


def _rows(columns: dict[str, Tensor], count: int) -> list[Values]:
    if not columns:
        return [{} for _ in range(count)]
    table = torch.stack(list(columns.values()), 1)
    return [dict(zip(columns, row, strict=True)) for row in table.tolist()]
