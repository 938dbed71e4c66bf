"""From a scorer to metric values on validation and test, on the trial's device."""

import threading
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from tuner.evaluation.candidates import find_candidates
from tuner.evaluation.task import SLOTS_AT_ONCE, Recs, Task
from tuner.results.point import Exposure, Point
from tuner.results.uncertainty import encode
from tuner_metrics import METRICS, bootstrap, parse_metric, rating
from tuner_metrics.population import item_degrees, pair_rows
from tuner_metrics.ranking import RankingEvaluator
from tuner_models import ops
from tuner_models.rerank.base import RankedLists, RerankContext, Reranker, State
from tuner_models.scorers import Scorer

Values = dict[str, float]
ByPart = dict[str, ops.Candidates]
ListsByPart = Iterable[tuple[str, RankedLists]]
PARTS = ("val", "test")


class Evaluator:
    def __init__(self, task: Task, device: str) -> None:
        self._task, self._device, split = task, device, task.split
        self._truth = {"val": split.val, "test": split.test}
        self._masks, self._ranking = cache(self._masks_of), cache(self._ranking_of)
        self._systems = cache(self._systems_of)

    @classmethod
    def of(cls, task: Task, device: str) -> "Evaluator":
        """Kept for this thread's later trials. Threads share none, as each has its own stream."""
        key = device, threading.get_ident()
        if key not in task.evaluators:
            task.evaluators[key] = cls(task, device)
        return task.evaluators[key]

    def candidates(self, scorer: Scorer, parts: Sequence[str] = PARTS) -> ByPart:
        """Each part's candidates, from one pass over the scores. The last part masks most."""
        found = find_candidates(scorer, self._ranker, self._masks(parts[-1]), self._task.rows)
        if found[0].scores.isposinf().any() or found[0].scores.isneginf().all():
            raise FloatingPointError("the model's scores are not finite: its training diverged")
        return {part: found[len(self._masks(part)) - 1] for part in parts}

    def lists(
        self, candidates: ByPart, rerankers: Sequence[Reranker], parts: Sequence[str] = PARTS
    ) -> Iterator[tuple[str, RankedLists]]:
        """Each part's lists, for as many re-rankers at a time as memory allows."""
        step = max(1, SLOTS_AT_ONCE // candidates["val"].items[:, 0].numel())
        for _, alike in groupby(rerankers, type):
            for some in batched(alike, step):
                last = None
                for part in parts:
                    if (own := candidates[part]) is not last:
                        if last is None or some[0].reads_all_scores:
                            fitted = [(each, self.fit(each, candidates, part)) for each in some]
                        last, lists = own, some[0].lists(fitted, own, self.context)
                    yield part, lists

    def fit(self, reranker: Reranker, candidates: ByPart, part: str) -> State:
        return reranker.fit(candidates[part if reranker.reads_all_scores else "val"], self.context)

    def given(self, recs: Mapping[str, Recs]) -> Iterator[tuple[str, RankedLists]]:
        """Another system's lists, in the form of `lists`."""
        for part, (items, scores) in recs.items():
            arrays = items, np.zeros(items.shape) if scores is None else scores
            first, second = (torch.tensor(each, device=self._device)[None] for each in arrays)
            yield part, (first, second)

    def rank(self, lists: ListsByPart, details: bool = False) -> list[Point]:
        """A point for each set of lists. `details` adds groups, bands, draws and noise floors."""
        found: dict[str, list[Point]] = defaultdict(list)
        for part, (items, scores) in lists:
            ranking, drawn = self._ranking(part), self._task.resampled
            asked = [str(spec) for spec in self._task.specs if ranking.allows(spec)]
            names = list(dict.fromkeys([*ranking.names, *asked]))
            # Of test, only the noise floors are kept.
            drawn = [x for x in drawn if details and (part == "val" or parse_metric(x).grouped)]
            columns = ranking.measure(items, scores, names, details, drawn) if names else {}
            draws = {name: x.numpy(force=True) for name, x in _take(columns, "draws_").items()}
            floors = {f"noise_{part}_{name}": x for name, x in _take(columns, "noise_").items()}
            rows = zip(_rows(columns, len(items)), _rows(floors, len(items)), strict=True)
            for at, (values, bounds) in enumerate(rows):
                kept = {name: encode(x[at]) for name, x in draws.items() if part == "val"}
                both = (values, {}) if part == "val" else ({}, values)
                found[part].append(Point(0, *both, bounds=bounds, draws=kept))
        return [
            replace(first, test=last.test, bounds=first.bounds | last.bounds)
            for first, last in zip(
                found["val"] or found["test"], found["test"] or found["val"], strict=True
            )
        ]

    def rank_bounds(self, lists: ListsByPart) -> list[tuple[Values, Exposure]]:
        """For each set of lists, the intervals of the metrics asked for, and its exposure on test.

        Their differences from each other system get intervals too, paired by user.
        """
        found: dict[str, list[Values]] = defaultdict(list)
        spread: list[Exposure] = []
        for part, own in lists:
            curves = self._ranking(part).distribution(*own) if part == "test" else {}
            spread += (
                {n: x[at].round(decimals=5).tolist() for n, x in curves.items()}
                for at in range(len(own[0]) * bool(curves))
            )
            columns, ends = self._resampled(part, own), dict[str, Tensor]()
            for name, drawn in _take(columns, "draws_").items():
                intervals = {name: bootstrap.interval(drawn)}
                if (floor := columns.get(f"noise_{name}")) is not None:
                    # Resampling adds to every gap, so the draws lie above the value itself.
                    high = intervals[name]["high"] + columns[name] - drawn.nanmean(1)
                    intervals[name] = {"low": (columns[name] - floor).clamp(min=0), "high": high}
                for system, theirs in self._systems(part).items():
                    paired = drawn - theirs[f"draws_{name}"]
                    intervals[f"{name}_vs_{system}"] = bootstrap.interval(paired)
                for key, interval in intervals.items():
                    ends |= {f"{end}_{part}_{key}": x for end, x in interval.items()}
            found[part] += _rows(ends, len(own[0]))
        bounds = [dict(ChainMap(*each[::-1])) for each in zip(*found.values(), strict=True)]
        return list(zip(bounds, spread or [{}] * len(bounds), strict=True))

    def per_user(self, lists: RankedLists, part: str) -> dict[str, np.ndarray]:
        """For one set of lists, the own values of each user who has a held-out item."""
        found = self._ranking(part).per_user(*lists, map(str, self._task.specs))
        return {name: values[0].numpy(force=True) for name, values in found.items()}

    def _resampled(self, part: str, lists: RankedLists) -> dict[str, Tensor]:
        ranking = self._ranking(part)
        names = [name for name in self._task.metrics if ranking.allows(parse_metric(name))]
        return ranking.measure(*lists, names, drawn=names) if names else {}

    def _systems_of(self, part: str) -> dict[str, dict[str, Tensor]]:
        return {
            name: self._resampled(*next(self.given({part: recs[part]})))
            for name, recs in self._task.baselines.items()
        }

    def exposure(self, items: Tensor, scores: Tensor, names: Sequence[str]) -> Values:
        """Metrics that need no labels, over every user's list. Train stands in for the truth."""
        ranking = self._ranking("train")
        known = [name for name in names if ranking.allows(parse_metric(name))]
        return _rows(ranking.measure(items, scores, known), 1)[0]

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

    def rate_draws(self, predicted: Tensor, part: str) -> dict[str, Tensor]:
        """The bootstrap of the rating errors asked for."""
        users, _, actual, _ = self._held_ratings[part]
        specs = (spec for spec in self._task.specs if spec.task == "rating")
        return {str(x): bootstrap.resampled_errors(x, predicted - actual, users) for x in specs}

    @cached_property
    def context(self) -> RerankContext:
        task, split = self._task, self._task.split
        arrays = np.append(item_degrees(split.train), 0.0), np.append(task.tail, 0), task.groups
        degree, tail, groups = (torch.tensor(each, device=self._device) for each in arrays)
        owners = (
            None
            if task.item_groups is None
            else torch.tensor(task.item_groups, device=self._device)
        )
        return RerankContext(
            task.k, task.length, degree, tail, groups, split.users, split.items, owners
        )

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
            item_groups=task.item_groups,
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


def _take(columns: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {x.removeprefix(prefix): columns.pop(x) for x in list(columns) if x.startswith(prefix)}


def _rows(columns: dict[str, Tensor], count: int) -> list[Values]:
    if not columns:
        return [{} for _ in range(count)]
    table = torch.stack(list(columns.values()), 1)
    return [dict(zip(columns, row, strict=True)) for row in table.tolist()]
