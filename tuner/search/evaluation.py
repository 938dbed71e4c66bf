"""From a scorer to metric values on validation and test, on the trial's device."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from tuner_metrics import METRICS, rating
from tuner_metrics.population import pair_rows
from tuner_metrics.ranking import Judge
from tuner_models import ops, rerank

if TYPE_CHECKING:
    from tuner.search.task import Task
    from tuner_models.scorers import Scorer

Values = dict[str, float]
PARTS = ("val", "test")
SLOTS_AT_ONCE = 1 << 24  # bounds the memory of lists when there are very many users


class Evaluator:
    def __init__(self, task: Task, device: str) -> None:
        self._task, self._device, split = task, device, task.split
        self._truth = {"val": split.val, "test": split.test}
        masks_val = task.protocol != "audit" and split.val.nnz > 0
        self._hidden = {"val": None, "test": split.val if masks_val else None}

    def candidates(self, scorer: Scorer) -> dict[str, ops.Candidates]:
        """Each part's candidates, from one pass over the scores."""
        with torch.no_grad():
            found = self._ranker.candidates(scorer.scores, self._masks)
        if found[0].scores.isposinf().any() or found[0].scores.isneginf().all():
            raise FloatingPointError("the model's scores are not finite: its training diverged")
        return {"val": found[0], "test": found[-1]}

    def rank(
        self, candidates: dict[str, ops.Candidates], strengths: list[float]
    ) -> dict[str, list[Values]]:
        """For each part, the ranking metrics at each strength."""
        k = self._task.k
        bonuses = rerank.bonuses(candidates["val"], strengths, k)
        results: dict[str, list[Values]] = {part: [] for part in PARTS}
        for chunk in bonuses.split(max(1, SLOTS_AT_ONCE // candidates["val"].items[:, 0].numel())):
            lists = candidates["val"].lists(chunk, k)
            results["val"] += self.measure(*lists, "val")
            if candidates["test"] is not candidates["val"]:
                lists = candidates["test"].lists(chunk, k)
            results["test"] += self.measure(*lists, "test")
        return results

    def measure(self, items: Tensor, scores: Tensor, part: str) -> list[Values]:
        """Every ranking metric that the part allows, for each of [sets, users, length] lists."""
        judge = self._judges[part]
        asked = [str(spec) for spec in self._task.specs if spec.name in judge.names]
        names = list(dict.fromkeys([*judge.names, *asked]))
        if not names:
            return [{} for _ in items]
        table = torch.stack(list(judge.measure(items, scores, names).values()), 1)
        return [dict(zip(names, row, strict=True)) for row in table.tolist()]

    def rate(self, scorer: Scorer) -> dict[str, Values]:
        """For each part, the errors of predicted ratings, clipped to the range seen in train."""
        train = self._task.split.train
        names = [name for name, metric in METRICS.items() if metric.task == "rating"]
        held = {part: pairs for part, pairs in self._held_ratings.items() if len(pairs[0])}
        guesses = {part: pairs[3].clone() for part, pairs in held.items()}
        for block in ops.user_blocks(train.shape[0], train.shape[1], self._held_ratings["val"][0]):
            with torch.no_grad():
                ratings = scorer.ratings(block)
            for part, (users, items, _, _) in held.items():
                span = slice(*self._truth[part].indptr[[block.start, block.stop]])
                known = items[span] < train.shape[1]
                predicted = ratings[users[span] - block.start, items[span] * known]
                guesses[part][span] = predicted.where(known, guesses[part][span])
        results: dict[str, Values] = {part: {} for part in PARTS}
        for part, guess in guesses.items():
            # Clipping would turn an infinite prediction into a score.
            clipped = guess.clamp(train.data.min(), train.data.max()).where(
                guess.isfinite(), np.nan
            )
            errors = rating.measure(clipped, held[part][2], names)
            results[part] = {name: float(value) for name, value in errors.items()}
        return results

    @cached_property
    def _ranker(self) -> ops.Ranker:
        return ops.Ranker(self._task.tail, self._task.length, self._device)

    @cached_property
    def _masks(self) -> list[ops.Sparse]:
        train, hidden = self._task.split.train, self._hidden["test"]
        masks = [train] if hidden is None else [train, hidden[:, : train.shape[1]]]
        return [ops.Sparse.from_scipy(mask, self._device) for mask in masks]

    @cached_property
    def _judges(self) -> dict[str, Judge]:
        task = self._task
        return {
            part: Judge(
                task.split.train,
                truth,
                tail=task.tail,
                groups=task.groups,
                protocol=task.protocol,
                k=task.k,
                masked=self._hidden[part],
                device=self._device,
            )
            for part, truth in self._truth.items()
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
