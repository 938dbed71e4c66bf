"""From a scorer to metric values on validation and test, on the trial's device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tuner.search.memory import SLOTS_AT_ONCE
from tuner_metrics import METRICS, chance, rating
from tuner_metrics.population import pair_rows
from tuner_metrics.ranking import Judge
from tuner_models import ops, rerank

if TYPE_CHECKING:
    from tuner.search.point import Reranking
    from tuner.search.task import Task
    from tuner_models.scorers import Scorer

Values = dict[str, float]
PARTS = ("val", "test")


class Evaluator:
    def __init__(self, task: Task, device: str) -> None:
        self._task, self._device, split = task, device, task.split
        self._truth = {"val": split.val, "test": split.test}

    def candidates(self, scorer: Scorer) -> dict[str, ops.Candidates]:
        """Each part's candidates, from one pass over the scores."""
        with torch.no_grad():
            found = self._ranker.candidates(scorer.scores, self._masks, scorer.factors)
        if found[0].scores.isposinf().any() or found[0].scores.isneginf().all():
            raise FloatingPointError("the model's scores are not finite: its training diverged")
        return {"val": found[0], "test": found[-1]}

    def bonuses(self, candidates: ops.Candidates, rerankings: Sequence[Reranking]) -> Tensor:
        """[lists, users]: each user's bonus in units of score, from validation's candidates."""
        width = max(len(each.group_strengths) for each in rerankings) + 1
        table = [[*own, *[common] * (width - len(own))] for common, own, _ in rerankings]
        # Users in no group, whose number is -1, read the last column.
        return rerank.bonuses(candidates, table, self._task.k)[:, self._groups.clamp(max=width - 1)]

    def rank(
        self,
        candidates: dict[str, ops.Candidates],
        rerankings: Sequence[Reranking],
        details: bool = False,
    ) -> dict[str, list[Values]]:
        """For each part, the ranking metrics under each re-ranking."""
        results: dict[str, list[Values]] = {part: [] for part in PARTS}
        for part, lists in self._lists(candidates, rerankings):
            results[part] += self.measure(*lists, part, details)
        return results

    def rank_bounds(
        self, candidates: dict[str, ops.Candidates], rerankings: Sequence[Reranking]
    ) -> list[Values]:
        """Under each re-ranking, the intervals and noise floors of the metrics asked for."""
        found: dict[str, list[Values]] = {part: [] for part in PARTS}
        for part, lists in self._lists(candidates, rerankings):
            bounds = self._judges[part].bounds(*lists, self._task.metrics)
            named = {key.replace("_", f"_{part}_", 1): values for key, values in bounds.items()}
            found[part] += _rows(named, len(lists[0]))
        return [val | test for val, test in zip(*found.values(), strict=True)]

    def _lists(
        self, candidates: dict[str, ops.Candidates], rerankings: Sequence[Reranking]
    ) -> Iterator[tuple[str, tuple[Tensor, Tensor]]]:
        k, step = self._task.k, max(1, SLOTS_AT_ONCE // candidates["val"].items[:, 0].numel())
        (flat,) = {each.flat for each in rerankings}
        for start in range(0, len(rerankings), step):
            bonuses = self.bonuses(candidates["val"], rerankings[start : start + step])
            lists = candidates["val"].lists(bonuses, k, flat)
            yield "val", lists
            if candidates["test"] is not candidates["val"]:
                lists = candidates["test"].lists(bonuses, k, flat)
            yield "test", lists

    def measure(
        self, items: Tensor, scores: Tensor, part: str, details: bool = False
    ) -> list[Values]:
        """Every ranking metric that the part allows, for each of [sets, users, length] lists."""
        judge = self._judges[part]
        asked = [str(spec) for spec in self._task.specs if judge.allows(spec)]
        names = list(dict.fromkeys([*judge.names, *asked]))
        return _rows(judge.measure(items, scores, names, details) if names else {}, len(items))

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
                    drawn = chance.resampled_errors(spec, predicted - actual, users)
                    ends = chance.interval(drawn[None]).items()
                    found |= {f"{end}_{part}_{spec}": float(value) for end, value in ends}
        return found

    @cached_property
    def _groups(self) -> Tensor:
        return torch.tensor(self._task.groups, device=self._device)

    @cached_property
    def _ranker(self) -> ops.Ranker:
        return ops.Ranker(self._task.tail, self._task.length, self._device)

    @cached_property
    def _masks(self) -> list[ops.Sparse]:
        return [ops.Sparse.from_scipy(mask, self._device) for mask in self._task.masks("test")]

    @cached_property
    def _judges(self) -> dict[str, Judge]:
        task = self._task
        return {
            part: Judge(
                task.split.train,
                task.relevant(part),
                tail=task.tail,
                groups=task.groups,
                protocol=task.protocol,
                k=task.k,
                masked=task.split.val if len(task.masks(part)) > 1 else None,
                device=self._device,
            )
            for part in PARTS
        }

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
