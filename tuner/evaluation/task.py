"""The data and the rules that every trial of a search is judged by. Needs no torch."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner.data.options import RULES
from tuner.errors import InputError, SearchError
from tuner.results.point import Point
from tuner.results.space import Space
from tuner_metrics import parse_metric
from tuner_metrics.population import evaluated_groups, largest_groups, tail_membership, user_groups
from tuner_models.base import Context
from tuner_models.rerank.base import Reranker

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tuner.data.split import Split

type Recs = tuple[np.ndarray, np.ndarray | None]  # [users, length] items, and any scores
FIRST_EVALUATION = 1 / 32  # of a trial's epochs
# A sample has at least so many users, and this share of all. Scorers take users in runs.
SAMPLED_USERS, SAMPLED_ONE_IN, RUN = 4096, 16, 64
SLOTS_AT_ONCE = 1 << 23  # of re-ranked lists


@dataclass(eq=False)
class Task:
    """`metrics` steer a trial. Points also carry `reported`, and all others that apply, at k."""

    split: Split
    metrics: tuple[str, ...] = ()
    k: int = 20
    protocol: str = "default"
    tail: Any = None  # each item's membership; by default from train, as are the groups
    groups: Any = None
    reported: tuple[str, ...] = ()
    group_names: Sequence[str] = ()
    item_groups: Any = None  # each item's, or -1
    item_group_names: Sequence[str] = ()
    rules: int = RULES
    rerankers: Sequence[Space] = field(default_factory=lambda: Space.of_rerankers(["bonus"], False))
    weighting: Space = field(default_factory=lambda: Space.of_weighting(searched=False))
    baselines: Mapping[str, Mapping[str, Recs]] = field(default_factory=dict)  # lists by part
    rows: np.ndarray | None = None  # of a sample: its users' rows in the whole task

    def __post_init__(self) -> None:
        train = self.split.train
        self.specs = tuple(map(parse_metric, (*self.metrics, *self.reported)))
        self.tail = tail_membership(train) if self.tail is None else self.tail
        self.groups = user_groups(train, self.protocol) if self.groups is None else self.groups
        self.group_names = list(self.group_names) or _quartile_names(self.groups)
        self.evaluators: dict[tuple[str, int], Any] = {}  # by device and thread
        self._check()

    @property
    def predicts_ratings(self) -> bool:
        """Whether models are fitted to predict ratings."""
        return asks_ratings(self.metrics)

    @property
    def needs_ranking(self) -> bool:
        return not self.predicts_ratings or any(spec.task == "ranking" for spec in self.specs)

    @property
    def length(self) -> int:
        """How long lists must be for every cut-off."""
        longest = max([self.k, *(spec.cutoff or 0 for spec in self.specs)])
        return min(longest, self.split.train.shape[1])

    @property
    def depth(self) -> int:
        """How many candidates the re-rankers need from each tier of the catalogue."""
        depths = [self.length, *(space.model.depth for space in self.rerankers)]
        return min(max(depths), self.split.train.shape[1])

    @property
    def digests(self) -> dict[str, str]:
        """By which a run tells whether the files beside its data have changed."""
        arrays = {"groups": self.groups, "tail": self.tail}
        if self.item_groups is not None:
            arrays["item_groups"] = self.item_groups
        if lists := [recs[0] for parts in self.baselines.values() for recs in parts.values()]:
            arrays["baseline"] = np.stack(lists)
        return {name: hashlib.sha256(each.tobytes()).hexdigest() for name, each in arrays.items()}

    @property
    def listed_item_groups(self) -> list[tuple[str, float]]:
        """The name and share of the catalogue of those whose exposure a point keeps."""
        if self.item_groups is None:
            return []
        sizes = np.bincount(self.item_groups[self.item_groups >= 0]) / len(self.item_groups)
        return [
            (self.item_group_names[at], float(sizes[at])) for at in largest_groups(self.item_groups)
        ]

    @property
    def resampled(self) -> list[str]:
        """The metrics whose bootstrap every point keeps. An export often has a bound on nDCG."""
        return list(dict.fromkeys(["ndcg", *(x for x in self.metrics if parse_metric(x).held_out)]))

    @cached_property
    def sample(self) -> Task:
        """Some of the users. Only metrics that are means over users hold on it."""
        split, users = self.split, self.split.train.shape[0]
        starts = spaced_runs(users, max(SAMPLED_USERS, users // SAMPLED_ONE_IN))
        rows = np.unique(np.minimum(starts[:, None] + np.arange(RUN), users - 1))
        parts = {name: getattr(split, name)[rows] for name in ("train", "val", "test", "users")}
        some = replace(split, **parts, times=None, weights=None)
        return replace(
            self, split=some, groups=self.groups[rows], reported=(), baselines={}, rows=rows
        )

    def context(self, ctx: Context) -> Context:
        """With what a model may read of train beside its matrix."""
        split = self.split
        return replace(
            ctx,
            task="rating" if self.predicts_ratings else "ranking",
            user_ids=split.users,
            item_ids=split.items[: split.train.shape[1]],
            times=split.times,
            weights=np.ones_like(split.train.data) if split.weights is None else split.weights,
        )

    def relevant(self, part: str) -> csr_array:
        """The pairs that count as hits. Data that was read for its ratings still has dislikes."""
        from tuner.data.split import disliked

        truth, train = getattr(self.split, part), self.split.train.data
        if self.predicts_ratings and self.rules > 1:
            flag = bool(np.isin(train, (-1, 0, 1)).all())
            truth = truth.copy()
            truth.data = (~disliked(truth.data, flag)).astype(np.float32)
            truth.eliminate_zeros()
        return truth

    def tail_cap(self, cutoff: int | None = None) -> float:
        """The most that APLT can be on validation. A user who has most items gets a short list."""
        train = self.split.train
        shortest = max(1, train.shape[1] - np.diff(train.indptr).max())
        return float(np.sort(self.tail)[-min(cutoff or self.k, shortest) :].mean())

    def reranker_of(self, point: Point) -> Reranker:
        spaces = (each for each in self.rerankers if each.name == point.reranker)
        return next(spaces, self.rerankers[0]).model(**point.reranking)

    def check_plugins(self, measured: Iterable[Mapping[str, float]]) -> None:
        """A user's metric must be finite, even if it is only reported."""
        own = [str(spec) for spec in self.specs if spec.metric.source]
        for values in measured:
            for name in own:
                if not math.isfinite(value := values.get(name, 0)):
                    raise SearchError(f"The metric {name} gave {value}, and must be finite.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"evaluators": {}}

    def _check(self) -> None:
        deciding = self.split.val if self.split.val.nnz else self.split.test
        users, items = self.split.train.shape
        if self.needs_ranking and self.split.train.nnz == users * items:
            raise InputError(
                f"Every user has every one of the {items} items in train, so there is nothing to "
                "recommend. Check the columns with `tuner data`, or use more data."
            )
        for spec in self.specs:
            if spec.task == "rating" and not self.predicts_ratings:
                raise InputError(
                    f"--metrics {spec}: models predict ratings only when that is asked of them. "
                    f"Put {spec} in --objectives or --require, or leave it out."
                )
            if spec.task == "rating" and not self.split.has_ratings:
                raise InputError(
                    f"{spec} compares ratings, and this data has none. Name a rating column with "
                    "--columns, or use a ranking metric such as ndcg."
                )
            if spec.metric.by_provider and self.item_groups is None:
                raise InputError(
                    f"{spec} compares groups of items, such as suppliers. Give them with "
                    "--item-groups FILE (columns item, group)."
                )
            if spec.grouped and len(evaluated_groups(deciding, self.groups)) < 2:
                raise InputError(
                    f"{spec} needs two user groups with held-out items, and this data has fewer. "
                    "Give groups with --groups FILE (columns user, group)."
                )


def asks_ratings(metrics: Iterable[str]) -> bool:
    return any(parse_metric(name).task == "rating" for name in metrics)


def spaced_runs(users: int, most: int) -> np.ndarray:
    """Where evenly spaced runs of `RUN` users start, which together hold up to `most`."""
    starts = np.arange(0, users, RUN)
    return starts[np.linspace(0, len(starts) - 1, min(len(starts), most // RUN)).astype(int)]


def _quartile_names(groups: np.ndarray) -> list[str]:
    count = int(groups.max()) + 1
    ends = {1: " (least active)", count: " (most active)"} if count > 1 else {}
    return [f"group {number}{ends.get(number, '')}" for number in range(1, count + 1)]
